"""Without a GPU, the kernel runs in Triton's interpreter."""

import os
import subprocess
import sys
from functools import partial

import numpy as np
import pytest
import torch

from benchmarks import gpu
from core.errors import ClickwakeError
from core.kernel import Encoder, EncoderSpec
from core.labels import label
from core.predictor import Predictor
from core.recipe import Recipe
from tests.ragged import N_TOKENS, network, pack, random_rows, weights_of
from tests.training.logs import HOUR, impressions_of, small_bundle, small_log
from training.dataset import Dataset
from training.network import Network
from training.train import design_of

if sys.platform != "linux":
    pytest.skip("The GPU's compiler is built only for Linux.", allow_module_level=True)
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
# Triton reads this as it is imported.
os.environ["TRITON_INTERPRET"] = str(int(DEVICE == "cpu"))
from core.gpu.encoder import GpuEncoder, encoder_on  # noqa: E402

COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from core.gpu.lstm import TILE, recur

sizes = {"n_members": 4, "n_towers": 1, "n_inputs": 64, "n_units": 64, "tile": TILE}
kinds = ["*i32", "*fp16", "*i32", "*i32", "*fp16", "*fp32", "*fp32", "i32"] + ["constexpr"] * len(sizes)
aligned = {(pointer,): [["tt.divisibility", 16]] for pointer in range(7)}  # As a launch finds them.
source = triton.compiler.ASTSource(recur, dict(zip(recur.arg_names, kinds, strict=True)), sizes, aligned)
kernel = triton.compile(source, GPUTarget("cuda", 90, 32))
print(kernel.metadata.shared, kernel.asm["ptx"])
"""


@pytest.mark.parametrize(
    ("spec", "lengths"),
    [
        (EncoderSpec((6, 2, 4, 4), 16, 16), [9, 0, 1, 6, 3, *[1] * 12, 5, 0]),
        (EncoderSpec((3, 1), 5, 20, shared=False, merge="sum"), [2, 0, 7]),
        (EncoderSpec(), [0, 0]),
        (EncoderSpec(), []),
    ],
)
def test_it_encodes_as_the_cpu_does(spec, lengths):
    weights, sequences = weights_of(network(spec)), pack(random_rows(lengths))
    encoded = GpuEncoder(DEVICE, spec, weights)(sequences)
    assert encoded.flags.c_contiguous
    np.testing.assert_allclose(encoded, Encoder(spec, weights)(sequences), rtol=0, atol=1e-3, strict=True)


def test_a_trained_models_probabilities_are_within_the_tolerance():
    shown = impressions_of(small_log())
    shown = shown.take(np.argsort(shown.histories.lengths)[:: -len(shown.at) // 16])
    assert shown.histories.lengths.max() >= 64
    on_gpu, _ = Predictor(small_bundle(), partial(encoder_on, DEVICE)).clicks(shown)
    on_cpu, _ = Predictor(small_bundle()).clicks(shown)
    assert 0 < np.abs(on_gpu - on_cpu).max() < 2e-3


@pytest.mark.parametrize("setting", [{"layers": 2}, {"output_steps": 2}, {"units": 65}, {"embedding": 65}])
def test_a_design_that_is_not_covered_is_encoded_on_the_cpu(setting, caplog):
    spec = EncoderSpec(**setting)
    assert type(encoder_on(DEVICE, spec, weights_of(network(spec)))) is Encoder
    assert f"on the CPU: {next(iter(setting))}" in caplog.text


def test_a_card_that_is_too_old_is_left_alone_and_a_missing_one_is_named(monkeypatch, caplog):
    given = "cuda:0", EncoderSpec(), weights_of(network(EncoderSpec()))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (7, 5))
    assert type(encoder_on(*given)) is Encoder
    assert "compute capability is 7.5" in caplog.text
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ClickwakeError, match="finds no GPU"):
        encoder_on(*given)


def test_an_unknown_token_never_reaches_the_device():
    encoder = GpuEncoder(DEVICE, EncoderSpec(), weights_of(network(EncoderSpec())))
    with pytest.raises(ClickwakeError, match="cannot be encoded"):
        encoder(pack([[[N_TOKENS]]]))


def test_the_largest_kernel_compiles_to_tensor_cores_and_fits_the_least_shared_memory(tmp_path):
    (script := tmp_path / "compile.py").write_text(COMPILE)
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    ptx = subprocess.run([sys.executable, script], env=env, stdout=subprocess.PIPE, text=True, check=True)
    assert ".f32.f16.f16.f32" in ptx.stdout
    assert int(ptx.stdout.split()[0]) <= 99 * 1024  # What an A10 or an L4 gives one program.


def test_the_benchmark_times_baselines_that_give_the_same_encodings():
    data = Dataset(label(small_log(), HOUR), recipe := Recipe(windows=(1, 3)))
    batch = data.batch(np.array([0, 500, 3, 900]), np.random.default_rng(0))
    model = Network(design_of(recipe), recipe, data.features)
    found = [
        *gpu.encodings(DEVICE, model.encoder, batch.inputs.sequences, 1),
        gpu.steps(DEVICE, model, batch, 1),
    ]
    assert [figures.batch for figures in found] == [4, 4, 4]
