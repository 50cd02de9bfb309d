"""Which adapters are listed, as what, and that having none costs nothing."""

import sys
from types import SimpleNamespace

import pytest

import edutensor as et
from tests.opencl.processes import output_of


def adapter(name, kind, backend, model):
    info = {"device": name, "adapter_type": kind, "backend_type": backend, "device_id": model}
    limits = ("buffer-size", "storage-buffer-binding-size", "storage-buffers-per-shader-stage")
    return SimpleNamespace(
        info=info | {"vendor": "", "description": "", "vendor_id": 1},
        limits={f"max-{name}": 8 for name in limits},
    )


def test_each_card_is_listed_once_and_software_comes_last_as_a_fallback(webgpu, monkeypatch):
    import wgpu

    from edutensor_webgpu import make_backends

    found = [
        adapter("Basic Render Driver", "CPU", "D3D12", 0),
        adapter("Small", "IntegratedGPU", "D3D12", 1),
        *[adapter("Big", "DiscreteGPU", backend, 2) for backend in ("D3D12", "Vulkan", "OpenGL")]
        * 2,
    ]
    monkeypatch.setattr(wgpu.gpu, "enumerate_adapters_sync", lambda: found)
    described = [x.description for x in make_backends()]
    assert [(x.name, x.kind, x.is_fallback) for x in described] == [
        *[("Big (WebGPU on Vulkan)", "gpu", False)] * 2,
        ("Small (WebGPU on D3D12)", "gpu", False),
        ("Basic Render Driver (WebGPU on D3D12)", "cpu", True),
    ]


def test_a_software_adapter_is_not_the_best_device(webgpu):
    if "llvmpipe" not in webgpu.backend.description.name:
        pytest.skip("this needs lavapipe to be the only adapter")
    assert webgpu.kind == "cpu" and webgpu in et.devices() and et.best_device() is not webgpu


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere there is always an adapter")
def test_with_no_driver_wgpu_is_not_even_imported_and_doctor_is_content(tmp_path):
    script = """
        import sys, edutensor as et
        from edutensor.diagnosis import diagnose
        from edutensor.registry import discovery
        discovery.entries = lambda: [x for x in discovery.installed() if x.name != "opencl"]
        print(et.best_device(), et.cuda.is_available(), *et.devices(), "wgpu" in sys.modules)
        discovery.entries = lambda: [x for x in discovery.installed() if x.name == "webgpu"]
        diagnosis = diagnose()
        print(diagnosis.healthy, diagnosis.listing())
    """
    first, report = output_of(script, VK_DRIVER_FILES=str(tmp_path)).split("\n", 1)
    assert first == "sim:0 False cpu sim:0 sim:1 False"
    assert report.startswith("True") and "No WebGPU adapter was found" in report
    assert "FAILED" not in report
