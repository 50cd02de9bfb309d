"""Finds the files of a published model: in a folder, or by the model's name on Hugging Face."""

from pathlib import Path


def model_file(model: str, name: str) -> Path:
    """A file of a model. It is downloaded once, with a progress bar, and then kept."""
    if Path(model).is_dir():
        if not Path(model, name).is_file():
            raise FileNotFoundError(f"The folder {model} has no {name}.")
        return Path(model, name)
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(model, name))
    except (OSError, ValueError) as error:
        raise OSError(
            f"{model} is no folder, and its {name} could not be downloaded "
            f"({type(error).__name__}). On a machine with a network, run `hf download {model} "
            f"{name} --local-dir FOLDER`. Bring FOLDER here, and give it in place of the name."
        ) from error
