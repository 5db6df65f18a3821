"""A series has one label and one style in all of a report's figures."""

import pytest
from matplotlib.legend import Legend

from dbtorch.report.figures import regret_chart, report_styles
from dbtorch.report.groups import load_comparisons
from dbtorch.report.layout import stack
from dbtorch.report.sensitivity import find_sweeps, sensitivity_charts
from tests.report.folders import MODELS, practical, write_rival, write_run, write_sweep


def colours(figure):
    """The (label, colour) pairs of the curves, of the error bars and of the legends."""
    lines = [(line.get_label(), line) for axes in figure.axes for line in axes.lines]
    lines += [(bars.get_label(), bars[0]) for axes in figure.axes for bars in axes.containers]
    for legend in figure.findobj(Legend):
        texts = [text.get_text() for text in legend.get_texts()]
        lines += zip(texts, legend.legend_handles, strict=True)
    skipped = ("_", "uniform play", "growth like")
    return {(label, line.get_color()) for label, line in lines if not label.startswith(skipped)}


def figures(folder):
    comparisons = load_comparisons([folder])
    styles = report_styles(comparisons)
    sweeps = sensitivity_charts(find_sweeps(comparisons), styles)
    return stack([regret_chart(comparisons, styles)]), stack(sweeps)


@pytest.mark.parametrize("scales", [2, 9], ids=["all drawn", "only the best drawn"])
def test_a_learner_has_one_colour_in_curves_and_in_sweeps(tmp_path, scales):
    for env, names in {"a": ["greedy", "planner", "thompson"], "b": ["thompson"]}.items():
        write_rival(tmp_path / env / "dts", "dts", [5], env={"name": env})
        for level, name in enumerate(names):
            for scale in range(1, scales + 1):
                groups = {"env": {"name": env}, "learner": {"name": name}}
                folder = tmp_path / env / f"{name}{scale}"
                write_run(folder, [100 - 10 * level + scale], schedule=practical(scale), **groups)
    curves, sweeps = figures(tmp_path)
    pairs = {(label.split(", ")[0], colour) for label, colour in colours(curves) | colours(sweeps)}
    assert sorted(name for name, _ in pairs) == ["dts", "greedy", "planner", "thompson"]
    assert len({colour for _, colour in pairs}) == 4
    assert len(curves.findobj(Legend)) == len(sweeps.findobj(Legend)) == 1
    styles = report_styles(load_comparisons([tmp_path]))
    assert len({str(style.for_curve()) for style in styles.values()}) == 3 * scales + 1


def test_with_one_learner_a_model_has_one_colour_in_curves_and_in_sweeps(tmp_path):
    curves, sweeps = map(colours, figures(write_sweep(tmp_path)))
    assert {(label.split(", ")[0], colour) for label, colour in curves} == sweeps
    assert len(sweeps) == 3


def test_a_learner_is_one_series_although_each_instance_has_its_own_model(tmp_path):
    for env, model, names in [("a", "linear", ["greedy", "thompson"]), ("b", "mlp", ["thompson"])]:
        for name in names:
            groups = {"env": {"name": env}, "learner": {"name": name}, "model": MODELS[model]}
            write_run(tmp_path / env / name, [5], **groups)
    chart = regret_chart(load_comparisons([tmp_path]))
    assert [text for _, text in chart.entries[:3]] == ["greedy", "thompson", "uniform play"]
    assert [panel.title for panel in chart.panels] == [
        "a, 1,000 rounds: linear",
        "b, 1,000 rounds: mlp",
    ]
    assert chart.notes[0] == "practical schedule"


def test_two_learners_are_two_series_although_each_is_alone_on_its_instance(tmp_path):
    for name in ("greedy", "thompson"):
        for scale in (1, 2):
            groups = {"env": {"name": name[0]}, "learner": {"name": name}}
            write_run(tmp_path / f"{name}{scale}", [5], schedule=practical(scale), **groups)
    chart = regret_chart(load_comparisons([tmp_path]))
    assert [text for _, text in chart.entries[:4]] == [
        f"{name}, gamma_scale={scale}" for name in ("greedy", "thompson") for scale in (1, 2)
    ]


def test_configs_that_differ_only_in_having_a_group_stay_apart(tmp_path):
    write_run(tmp_path / "a", [1])
    write_run(tmp_path / "b", [2], solver={"name": "fast"})
    (comparison,) = load_comparisons([tmp_path])
    assert len({str(group.label) for group in comparison.groups}) == 2
