"""Pretrained weights from the Hugging Face hub, each at a fixed revision."""

from pathlib import Path

from huggingface_hub import constants, hf_hub_download

from advgraph.core.errors import InputError

DETR = "facebook/detr-resnet-50"
DINOV2 = "facebook/dinov2-small"
RESNET = "timm/resnet50.tv_in1k"
RESNET18 = "timm/resnet18.a1_in1k"
_DAY = 86_400
REVISIONS = {
    DETR: "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    DINOV2: "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    RESNET: "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    RESNET18: "491b427b45c94c7fb0e78b5474cc919aff584bbf",
}


def model_folder(model: str) -> Path:
    """Return the folder with a model's configuration and weights, downloading them once."""
    revision = REVISIONS[model]
    # Users of slow mirrors set this to years, which overflows in the hub's HTTP library.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _DAY)
    try:
        paths = [
            hf_hub_download(model, name, revision=revision)
            for name in ("config.json", "model.safetensors")
        ]
    except Exception as error:  # the hub passes on the errors of whichever HTTP library it uses
        raise InputError(
            f"{model} is not in the Hugging Face cache and could not be downloaded from "
            f"https://huggingface.co/{model}. Check the connection and any proxy, and run the "
            f"command again. The cause was {type(error).__name__}: {error}"
        ) from error
    return Path(paths[0]).parent
