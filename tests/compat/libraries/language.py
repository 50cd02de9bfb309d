"""transformers and safetensors, as courses use them, on tiny models that the first run saves."""

from functools import partial

import safetensors.torch
import torch
import transformers as tf
from cases import DEVICE, FOLDER, filled, main

SIZES = {"vocab_size": 50, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 4}
SIZES |= {"intermediate_size": 24, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
QUIET = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
FAMILIES = {
    "bert": (tf.AutoModelForMaskedLM, QUIET),
    "gpt2": (tf.AutoModelForCausalLM, {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}),
    "llama": (tf.AutoModelForCausalLM, {"num_key_value_heads": 2}),
}
IDS = torch.tensor([[1, 7, 33, 4, 19, 8], [0, 0, 1, 45, 12, 30]], device=DEVICE)
BATCH = {"input_ids": IDS, "attention_mask": (IDS != 0).long()}


def pretrained(family, auto=None, **settings):
    kind, own = FAMILIES[family]
    if not (FOLDER / family).exists():
        config = tf.AutoConfig.for_model(family, **SIZES, **own)
        filled(kind.from_config(config)).save_pretrained(FOLDER / family)
    return (auto or kind).from_pretrained(FOLDER / family, **settings).to(DEVICE)


def forward(family):
    model, eager = pretrained(family), pretrained(family, tf.AutoModel, attn_implementation="eager")
    inner = eager(IDS[:1], output_attentions=True, output_hidden_states=True)
    return model(**BATCH).logits, model(IDS[:1]).logits, inner.attentions, inner.hidden_states


def generated(family):
    generate = partial(pretrained(family).generate, **BATCH, max_new_tokens=5)
    penalties = {"repetition_penalty": 1.5, "no_repeat_ngram_size": 2, "min_new_tokens": 3}
    return (
        generate(),
        generate(num_beams=3),
        generate(**penalties),
        generate(do_sample=True, top_k=1, top_p=0.9, temperature=0.7),
    )


def sampled():
    """Only the host has PyTorch's random stream."""
    model = pretrained("gpt2")
    torch.manual_seed(1)
    return model.generate(**BATCH, max_new_tokens=8, do_sample=True, top_p=0.9)


def fine_tuned(family):
    if family == "bert":
        model = filled(pretrained(family, tf.AutoModelForSequenceClassification, num_labels=3))
        labels = torch.tensor([2, 0], device=DEVICE)
    else:
        model, labels = pretrained(family), IDS.masked_fill(IDS == 0, -100)
    optimizer, losses = torch.optim.AdamW(model.train().parameters(), 0.01), []
    schedule = tf.get_scheduler("linear", optimizer, 0, 4)
    for step in range(3):
        if step == 2:
            model.gradient_checkpointing_enable()
        losses.append(model(**BATCH, labels=labels).loss)
        losses[-1].backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
    model.save_pretrained(folder := FOLDER / f"{family}-{DEVICE}-{torch.__name__}")
    again = type(model).from_pretrained(folder).state_dict()
    return losses, [torch.equal(x.cpu(), again[key]) for key, x in model.state_dict().items()]


def sized_on_meta():
    with torch.device("meta"):
        model = tf.AutoModelForCausalLM.from_config(tf.LlamaConfig(num_hidden_layers=2))
        logits = model(torch.zeros(1, 64, dtype=torch.long)).logits
    return model.num_parameters(), model.get_memory_footprint(), logits.shape


def narrow_weights():
    model = pretrained("llama", dtype=torch.bfloat16)
    return model.lm_head.weight, model(IDS).logits.dtype == torch.bfloat16


def safetensors_files():
    kinds = "float32 float64 float16 bfloat16 int64 int32 int16 int8 uint8 bool"
    tensors = {kind: torch.arange(6).view(2, 3).to(getattr(torch, kind)) for kind in kinds.split()}
    tensors |= {"one": torch.tensor(2.5, device=DEVICE), "none": torch.zeros(0, 2)}
    safetensors.torch.save_file(tensors, path := FOLDER / f"{torch.__name__}.safetensors")
    safetensors.torch.load_file(path)["float32"].zero_()  # which must not reach the file
    with safetensors.safe_open(path, "pt") as file:
        part = file.get_slice("bfloat16")[1:, :2]
    loaded = safetensors.torch.load_file(path, DEVICE)
    from_bytes = safetensors.torch.load(safetensors.torch.save(tensors))
    tied = pretrained("gpt2")
    safetensors.torch.save_model(tied, model_path := path.with_suffix(".model"))
    missing, unexpected = safetensors.torch.load_model(tied, model_path)
    return path.read_bytes(), loaded, from_bytes, part, [*missing, *unexpected]


CASES = {f.__name__: f for f in (sampled, sized_on_meta, narrow_weights, safetensors_files)}
for case in (forward, generated, fine_tuned):
    CASES |= {f"{family}.{case.__name__}": partial(case, family) for family in FAMILIES}
del CASES["bert.generated"]

if __name__ == "__main__":
    main(CASES)
