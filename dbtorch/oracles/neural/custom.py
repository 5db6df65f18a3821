"""From the user's own network to its oracle: building it, trying it, and finding its last layer."""

import copy
from typing import TYPE_CHECKING, Any

import torch
from lightning.pytorch import LightningModule
from torch import Tensor, nn

from dbtorch.config.instantiate import as_recipe, instantiate, parameters_of, target_of
from dbtorch.core.contexts import by_name, each
from dbtorch.core.devices import CPU, to_tensor
from dbtorch.errors import DbtorchError
from dbtorch.oracles.inputs import Inputs
from dbtorch.oracles.models.base import Setup
from dbtorch.oracles.neural.building import descent_for
from dbtorch.oracles.neural.module import defines
from dbtorch.oracles.neural.optimizers import trainable
from dbtorch.oracles.neural.oracle import EnsembleOracle, NetworkOracle, float_type
from dbtorch.oracles.readouts import readout_for
from dbtorch.oracles.torch_oracle import TorchOracle

if TYPE_CHECKING:
    from dbtorch.oracles.models.custom import Custom

ENSEMBLE_SIZE = 5
_TRIAL_ROWS = 3


def own_network(model: "Custom", setup: Setup) -> TorchOracle:
    net = _built(model, setup)
    inputs, trial = _inputs_that_fit(net, setup)
    _warn_of_unused(model, setup, net)
    descent, layer = descent_for(model, setup, inputs, net), trial.last_layer()
    if layer is not None:
        # A LightningModule, or a layer that was frozen, is the user's to train.
        ours = not isinstance(net, LightningModule) and bool(trainable(net.get_submodule(layer)))
        l2 = model.penalty(model.l2, setup)
        return NetworkOracle(setup, inputs, descent, net, layer, l2, refits_layer=ours)
    others = [_built(model, setup).to(float_type(net)) for _ in range(ENSEMBLE_SIZE - 1)]
    for other in others:
        Trial(other, inputs, setup)  # gives lazy layers their shapes
    return EnsembleOracle(setup, inputs, descent, [net, *others])


def _built(model: "Custom", setup: Setup) -> nn.Module:
    recipe, problem = as_recipe(model.net), setup.problem
    if isinstance(target := target_of(recipe, "model.net"), nn.Module):
        return copy.deepcopy(target).to(CPU)
    sizes = {
        "in_features": max(problem.context_dim, 1),
        "out_features": readout_for(problem, setup.head).outputs,
        "context_shape": problem.spec.shape if problem.context_dim else (1,),
        "action_features": problem.actions.dim,
    }
    parameters = parameters_of(target)
    wanted = set(parameters)
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
    if takes_any and not wanted & {"context_shape", "action_features"}:
        wanted |= {"in_features", "out_features"}
    given = {name: size for name, size in sizes.items() if name in wanted}
    overruled = [f"model.net.{k}" for k, size in given.items() if recipe.get(k, size) != size]
    model.warn_of_unused(overruled, "the environment and the head decide it")
    net = instantiate(recipe, "model.net", **given)
    if not isinstance(net, nn.Module):
        raise DbtorchError(f"model.net must give a torch.nn.Module, not a {type(net).__name__}.")
    return net


def _inputs_that_fit(net: nn.Module, setup: Setup) -> tuple[Inputs, "Trial"]:
    """Contexts as they are, or for a network that takes vectors, flattened and scaled."""
    if not any(weights.is_floating_point() for weights in net.parameters()) or not trainable(net):
        raise DbtorchError(f"{type(net).__name__} has no weights to train.")
    problem, head = setup.problem, setup.head
    # Whoever writes the training has chosen the units too.
    scales = not (defines(net, "training_step") or defines(net, "configure_optimizers"))
    flat = Inputs(problem, head, scaled=None if scales else (), scales_actions=scales, padded=True)
    if problem.spec.is_vector:
        return flat, Trial(net, flat, setup)
    unchanged = Inputs(problem, head, flat=False, scaled=(), scales_actions=scales)
    try:
        return unchanged, Trial(net, unchanged, setup)
    except DbtorchError as refusal:
        try:
            return flat, Trial(net, flat, setup)
        except DbtorchError:
            raise refusal from refusal.__cause__


def _warn_of_unused(model: "Custom", setup: Setup, net: nn.Module) -> None:
    name = type(net).__name__
    if defines(net, "configure_optimizers"):
        ours = ("trainer.learning_rate", "trainer.weight_decay", "trainer.scheduler")
        keys = [key for key in model.trainer_keys(setup.training) if key in ours]
        keys += ["model.optimizer"] if model.optimizer != type(model).optimizer else []
        model.warn_of_unused(keys, f"{name} configures its own optimizers")
    if defines(net, "training_step") and model.loss != "auto":
        model.warn_of_unused(["model.loss"], f"{name} has its own training_step")
    loaders = [
        f"{name}.{hook}" for hook in ("train_dataloader", "val_dataloader") if defines(net, hook)
    ]
    model.warn_of_unused(loaders, "an oracle is trained on the duels that the learner gathers")


class Trial:
    """One forward pass on made-up contexts. It raises unless the output has the head's shape."""

    def __init__(self, net: nn.Module, inputs: Inputs, setup: Setup) -> None:
        self.net, self.is_reward = net.eval(), setup.head == "reward"
        problem, dtype = setup.problem, float_type(net)
        contexts = inputs.contexts(problem.spec.example(_TRIAL_ROWS))
        self.arguments = [each(lambda array: to_tensor(array, CPU, dtype), contexts)]
        outputs = readout_for(problem, setup.head).outputs
        self.shape = (_TRIAL_ROWS, outputs)
        taken, wanted, remedy = _shapes(self.arguments[0]), f"[B, {outputs}]", ""
        if self.is_reward:
            self.arguments.append(torch.ones(_TRIAL_ROWS, problem.actions.dim, dtype=dtype))
            taken, wanted = f"contexts {taken} and actions [B, {problem.actions.dim}]", "[B]"
            remedy = " A network that takes only contexts needs model.head=embedding."
        elif "reward" in problem.actions.heads:
            remedy = " A network that takes actions too needs model.head=reward."
        expected = f"{type(net).__name__} must map {taken} to {wanted}"
        try:
            output = self._output()
        except Exception as error:  # the user's code may raise anything
            raise DbtorchError(f"{expected}, but it failed: {error}.{remedy}") from error
        shapes = (self.shape, self.shape[:1]) if self.is_reward else (self.shape,)
        if not isinstance(output, Tensor) or output.shape not in shapes:
            found = list(output.shape) if isinstance(output, Tensor) else type(output).__name__
            raise DbtorchError(
                f"{expected}, but for B = {_TRIAL_ROWS} it gave {found}. Its last layer needs "
                "`out_features` outputs."
            )

    @torch.no_grad()
    def _output(self) -> Any:
        return self.net(*self.arguments)

    def last_layer(self) -> str | None:
        """The name of the `nn.Linear` whose output is the network's, if there is one."""
        layers = reversed(list(self.net.named_modules()))
        return next((name for name, layer in layers if self._has_last_word(layer)), None)

    def _has_last_word(self, layer: nn.Module) -> bool:
        if not isinstance(layer, nn.Linear) or layer.out_features != self.shape[1]:
            return False
        # Any activation would change some of these numbers.
        size = self.shape[0] * self.shape[1]
        marker = torch.linspace(-900, 1000, size).view(self.shape).to(layer.weight.dtype)
        planted = marker.clone()
        with layer.register_forward_hook(lambda _, __, y: planted if y.shape == self.shape else y):
            try:
                output = self._output()
            except Exception:  # a later layer may refuse them
                return False
        # A reward's column may have been squeezed into a new tensor.
        return (self.is_reward or output is planted) and output.view_as(marker).equal(marker)


def _shapes(contexts: Any) -> str:
    def shape(tensor: Any) -> str:
        kind = "" if tensor.is_floating_point() else str(tensor.dtype).replace("torch.", " of ")
        return f"[{', '.join(['B', *map(str, tensor.shape[1:])])}]{kind}"

    shapes = [
        f"{name!r}: {shape(x)}" if name else shape(x) for name, x in by_name(contexts).items()
    ]
    return "{" + ", ".join(shapes) + "}" if isinstance(contexts, dict) else shapes[0]
