"""Finds the files of a published model: in a folder, or by the model's name on Hugging Face."""

from pathlib import Path

from huggingface_hub import hf_hub_download


def model_files(model: str, *names: str) -> list[Path]:
    """Files of a model. Each is downloaded once, with a progress bar, and then kept."""
    if Path(model).is_dir():
        if lacking := [name for name in names if not Path(model, name).is_file()]:
            raise FileNotFoundError(f"The folder {model} lacks {', '.join(lacking)}.")
        return [Path(model, name) for name in names]
    try:
        return [Path(hf_hub_download(model, name)) for name in names]
    except ValueError as error:
        raise FileNotFoundError(f"{model} is neither a folder nor a model's name.") from error
    except OSError as error:
        raise OSError(
            f"{model} could not be downloaded ({type(error).__name__}). If the name is right, "
            f"run `hf download {model} {' '.join(names)} --local-dir FOLDER` on a machine with a "
            "network. Bring FOLDER here, and give it in place of the name."
        ) from error
