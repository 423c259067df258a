"""The state of a training run between epochs, so that a killed run can go on."""

import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from idnascan.errors import IdnascanError
from idnascan.io.output import atomic_file
from idnascan.training.step import Trainer

FORMAT_VERSION = 1
JOB_FILE = "job.json"


@dataclass
class Progress:
    history: list[dict[str, Any]] = field(default_factory=list)
    """For each finished epoch: its number, training loss and validation figures."""
    best_epoch: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)


def open_work_folder(output: Path, job: dict[str, Any], resume: bool) -> Path:
    """The folder beside `output` that holds an unfinished run. `job` is everything that decides the result."""
    folder = output.resolve().with_name(f"{output.resolve().name}.training")
    wanted = json.loads(json.dumps({"format_version": FORMAT_VERSION, **job}))
    if folder.exists() and not (folder / JOB_FILE).exists() and (folder.is_file() or any(folder.glob("[!.]*"))):
        raise IdnascanError(f"{folder} is in the way of this run's checkpoints. Rename it, or choose another output.")
    if any(folder.glob("*.safetensors")):
        if not resume:
            raise IdnascanError(
                f"{folder} holds an unfinished run. Add --resume to go on, or delete it to start again."
            )
        stored = json.loads((folder / JOB_FILE).read_bytes())
        if changed := [name for name in wanted if wanted[name] != stored.get(name)]:
            raise IdnascanError(
                f"Cannot resume from {folder}: its {' and '.join(changed)} differed. "
                "Repeat the first command, or delete that folder to start again."
            )
        return folder
    if (folder / JOB_FILE).exists():
        shutil.rmtree(folder)
    folder.mkdir(exist_ok=True)
    with atomic_file(folder / JOB_FILE) as temporary:
        temporary.write_text(json.dumps(wanted))
    return folder


def save_checkpoint(path: Path, trainer: Trainer, progress: Progress) -> None:
    parts = {"network": trainer.network.state_dict(), "best": progress.best_weights}
    if trainer.averaged is not trainer.network:
        parts["averaged"] = trainer.averaged.state_dict()
    parts |= {str(index): state for index, state in trainer.optimizer.state_dict()["state"].items()}
    tensors = {f"{part}/{name}": t.cpu().contiguous() for part, named in parts.items() for name, t in named.items()}
    with atomic_file(path) as temporary:
        try:
            save_file(tensors, temporary, {"progress": json.dumps([progress.history, progress.best_epoch])})
        except SafetensorError as error:
            raise IdnascanError(f"Cannot write {path} ({error}). Free some space, then add --resume.") from error


def restore_checkpoint(path: Path, trainer: Trainer) -> Progress:
    parts: dict[str, dict[str, Tensor]] = {}
    try:
        with safe_open(path, "pt") as file:
            history, best_epoch = json.loads(file.metadata()["progress"])
            for key in file.keys():  # noqa: SIM118
                part, name = key.split("/", 1)
                parts.setdefault(part, {})[name] = file.get_tensor(key).clone()
    except SafetensorError as error:
        raise IdnascanError(f"{path} is damaged ({error}). Delete {path.parent} to start again.") from error
    trainer.network.load_state_dict(parts["network"])
    trainer.averaged.load_state_dict(parts.get("averaged", parts["network"]))
    parameters = [parameter for group in trainer.optimizer.param_groups for parameter in group["params"]]
    for index, parameter in enumerate(parameters):
        if state := parts.get(str(index)):
            # The fused optimiser needs its moments laid out in memory as the parameter is.
            moments = {name: parameter.detach().clone().copy_(t) for name, t in state.items() if name != "step"}
            trainer.optimizer.state[parameter] = {"step": state["step"].to(parameter.device), **moments}
    return Progress(history, best_epoch, parts["best"])
