"""The real torchvision, transformers, safetensors and torchinfo run, with PyTorch's results."""

import hashlib
from collections import OrderedDict, namedtuple
from importlib.machinery import PathFinder

import pytest

import edutensor as et
from edutensor import nn
from edutensor.compat import hub, pytree
from edutensor.compat.torch_version import TorchVersion
from tests.compat.comparing import compare
from tests.compat.running import printed, run

needs_torchvision = pytest.mark.skipif(
    not PathFinder.find_spec("torchvision"), reason="pip install --no-deps torchvision"
)


def said(folder, source, *options):
    (folder / "program.py").write_text(source, "utf-8")
    return printed(run(*options, folder / "program.py")).splitlines()


@needs_torchvision
def test_torchvision_and_torchinfo_give_pytorchs_results(opencl, tmp_path):
    pytest.importorskip("torch")
    compare("vision.py", tmp_path, opencl, ["resnet18", "v2.Resize"])


def test_transformers_and_safetensors_give_pytorchs_results(opencl, tmp_path):
    pytest.importorskip("torch")
    there = ["bert.forward", "gpt2.generated", "llama.fine_tuned", "safetensors_files"]
    compare("language.py", tmp_path, opencl, there)


@needs_torchvision
def test_torchvision_needs_no_pytorch_and_names_what_is_compiled(tmp_path):
    source = """
import torch, torchvision
from torchvision.transforms import v2
steps = v2.Compose([v2.ToImage(), v2.Resize(32), v2.ToDtype(torch.float32, scale=True)])
image, _ = torchvision.datasets.FakeData(1, (3, 40, 40), transform=steps)[0]
print(type(image).__name__, *torchvision.models.squeezenet1_1()(image[None]).shape)
for use in (
    lambda: torchvision.ops.nms(torch.ones(1, 4), torch.ones(1), 0.5),
    lambda: torchvision.io.read_image("cat.png"),
    lambda: torchvision.models.video.r3d_18(),
):
    try:
        use()
    except NotImplementedError as error:
        print(error)
"""
    result, nms, reading, video = said(tmp_path, source)
    assert result == "Image 1 1000"
    assert "torch.ops.torchvision.nms is compiled" in nms
    assert "torch.ops.image.read_file is compiled" in reading and "PIL" in reading
    assert "has no torch.nn.Conv3d" in video


def test_a_missing_torchvision_gives_the_command_and_can_still_be_probed_for(tmp_path):
    source = """
import importlib.util, os, sys
sys.path[:] = [folder for folder in sys.path if not os.path.isdir(f"{folder}/torchvision")]
print(importlib.util.find_spec("torchvision"))
try:
    from torchvision.transforms import v2
except ModuleNotFoundError as error:
    print(error)
"""
    found, error = said(tmp_path, source)
    assert found == "None" and error.endswith("pip install --no-deps torchvision")


def test_torch_has_its_version_and_its_cuda_in_a_spawned_child_too(tmp_path):
    source = """
import importlib.metadata, multiprocessing
listed = importlib.metadata.version("torch")
import torch

def describe(x):
    print(torch.__name__, listed == torch.__version__ >= "2.9", (x.cuda() * 2).device, flush=True)

if __name__ == "__main__":
    describe(torch.ones(1))
    child = multiprocessing.get_context("spawn").Process(target=describe, args=[torch.ones(1)])
    child.start()
    child.join()
"""
    assert said(tmp_path, source, "--device", "sim:1") == ["edutensor True sim:1"] * 2


def test_a_version_compares_number_by_number():
    version = TorchVersion("2.13.0+edutensor")
    assert "2.9" < version < (2, 14) and version >= "2.13.0" and version != "nightly"
    assert version == "2.13.0+edutensor" and version.split(".")[:2] == ["2", "13"]


def test_a_tree_comes_apart_and_together():
    Pair = namedtuple("Pair", "a b")
    tree = {"x": [1, (2, None)], "y": Pair(3, OrderedDict(z=4)), "empty": []}
    leaves, spec = pytree.tree_flatten(tree)
    assert leaves == [1, 2, None, 3, 4]
    assert repr(pytree.tree_unflatten(leaves, spec)) == repr(tree)
    with pytest.raises(ValueError, match="5 leaves, not 4"):
        pytree.tree_unflatten(leaves[1:], spec)


def test_weights_are_fetched_once_and_kept_only_if_their_hash_is_right(tmp_path):
    et.save({"w": et.ones(2)}, source := tmp_path / "weights.pth")
    digest, cache = hashlib.sha256(source.read_bytes()).hexdigest(), tmp_path / "cache"

    def fetch(name):
        return hub.load_state_dict_from_url(source.as_uri(), cache, None, False, True, name)

    with pytest.raises(RuntimeError, match="should start with 00000000"):
        fetch("net-00000000.pth")
    assert not list(cache.iterdir())
    fetch(name := f"net-{digest[:8]}.pth")
    source.unlink()
    assert fetch(name)["w"].tolist() == [1, 1]
    with pytest.raises(OSError, match=r"save it as .*other\.pth"):
        fetch("other.pth")


def test_buffers_and_parameters_are_found_by_path():
    model = nn.Sequential(nn.Linear(1, 1))
    model[0].kept, model[0].passing = nn.Buffer(et.ones(1)), nn.Buffer(persistent=False)
    assert list(model.state_dict()) == ["0.weight", "0.bias", "0.kept"]
    assert model.get_buffer("0.passing") is model[0].passing and type(model[0].kept) is et.Tensor
    assert model.get_parameter("0.bias") is model[0].bias
    with pytest.raises(AttributeError, match=r"no parameter at the path '0\.kept'"):
        model.get_parameter("0.kept")


def test_only_a_private_helper_without_state_may_stay_out_of_the_tree():
    model = nn.Identity()
    model._helpers = [nn.ReLU()]
    assert list(model.modules()) == [model]
    model._helpers.append(nn.Linear(1, 1))
    with pytest.raises(TypeError, match="hides a Linear"):
        model.parameters()


def test_beta_has_its_mean_and_variance():
    beta = et.distributions.Beta(et.tensor([0.2, 5.0]), 2.0)
    draws = beta.sample([4000])
    assert et.allclose(draws.mean(0), et.tensor([1 / 11, 5 / 7]), atol=0.01)
    assert et.allclose(draws.mean(0), beta.mean, atol=0.01)
    assert et.allclose(draws.var(0), beta.variance, atol=0.005)
