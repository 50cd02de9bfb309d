"""Published models by name, from Hugging Face."""

from functools import partial

import matplotlib.cbook
import torch
import transformers as tf
from cases import DEVICE, main
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import load_file
from torchvision import models

TEXT = "A gradient tells each weight which way to move, and"


def language_model(name, auto=tf.AutoModelForCausalLM):
    tokens = tf.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").to(DEVICE)
    model = auto.from_pretrained(name, dtype=torch.float32).to(DEVICE)
    with torch.no_grad():
        result = model(**tokens)[0]
    if not model.can_generate():
        return result
    return result, model.generate(**tokens, max_new_tokens=4, do_sample=False)


def resnet18():
    model = models.resnet18().eval().to(DEVICE)
    model.load_state_dict(load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")))
    picture = Image.open(matplotlib.cbook.get_sample_data("grace_hopper.jpg"))
    return model(models.ResNet18_Weights.DEFAULT.transforms()(picture)[None].to(DEVICE))


CASES = {
    "bert": partial(language_model, "sentence-transformers/all-MiniLM-L6-v2", tf.AutoModel),
    "gpt2": partial(language_model, "distilbert/distilgpt2"),
    "llama": partial(language_model, "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "resnet18": resnet18,
}

if __name__ == "__main__":
    main(CASES)
