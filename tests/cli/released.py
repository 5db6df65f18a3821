"""Folders as earlier releases wrote them, for the cases that the fixtures lack."""

import hashlib
import json
from pathlib import Path

import yaml

from dbtorch import storage


def as_released(folder, first=False, rate=0.01):
    """Rewrite a run's config in format 1, with the hash that its results then had."""
    folder = Path(folder)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    provenance = config.pop("provenance")
    for key, name in provenance["requested"].items():
        config[key.split(".")[0]][key.split(".")[1]] = name
    if "trainer" in config:
        config["trainer"]["learning_rate"] = config["trainer"]["learning_rate"] or rate
    config["logger"]["project"] = "dbtorch"
    for group, key in [("model", "dropout"), ("env", "weight"), *[("logger", "tags")] * first]:
        if group in config and not config[group].get(key):
            config[group].pop(key, None)
    (folder / "config.yaml").write_text(yaml.safe_dump(config))
    options = config["env"] | {key[4:]: value for key, value in provenance["files"].items()}
    instance = hashlib.sha256(json.dumps(options, sort_keys=True).encode()).hexdigest()[:10]
    for file in folder.glob("summary.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"instance": instance}))
    for file in folder.glob("checkpoints/*.npz"):
        storage.save(file, storage.load(file) | {"instance": instance})
