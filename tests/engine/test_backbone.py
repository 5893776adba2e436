"""The pretrained backbone: its weights, its front end, its export and its head."""

import csv

import numpy as np
import pytest
import soundfile
import soxr
import torch
from ai_edge_litert import schema_py_generated as schema

from nas.engine.architectures import backbone, spaces
from nas.engine.architectures.layers import Dense
from nas.engine.data import folds
from nas.engine.hardware import costs
from nas.engine.tflite.head import Head, append_head
from nas.engine.tflite.parser import TFLiteGraph
from nas.engine.training import checkpoints
from nas.engine.training.backbone_store import BackboneStore
from nas.engine.training.batches import Batches
from nas.engine.training.distillation import Distiller
from nas.engine.training.head_fitting import Examples, fit_head
from nas.engine.training.network import Network
from nas.engine.training.starter import export_starter_model
from nas.engine.training.teacher import load_teacher
from sensors_agent.classifier import Classifier
from sensors_agent.errors import InputError
from sensors_agent.esp32.limits import OPERATORS
from sensors_agent.frontend import features
from tests.settings import SHARED_CACHE_DIR


@pytest.fixture(scope="module")
def store(pretrained_directory):
    return BackboneStore("mn04", pretrained_directory / "mn04_as_mAP_432.pt", SHARED_CACHE_DIR)


@pytest.fixture(scope="module")
def class_indices(pretrained_directory):
    with (pretrained_directory / "class_labels_indices.csv").open() as file:
        return {row["display_name"]: int(row["index"]) for row in csv.DictReader(file)}


def build_audioset_architecture(name="mn04"):
    return backbone.build_audioset_architecture(backbone.BackboneDesign(name), Dense(527))


def load_clip(real_datasets, name):
    samples, rate = soundfile.read(next(real_datasets.glob(f"esc10/*/{name}")), dtype="float32")
    return soxr.resample(samples if samples.ndim == 1 else samples.mean(axis=1), rate, 32_000)


def compute_published_features(samples):
    """The authors' front end: centred frames, and no scaling by level."""
    emphasised = torch.from_numpy(samples[1:] - 0.97 * samples[:-1])
    taper = torch.hann_window(800, periodic=False)
    power = torch.stft(emphasised, 1024, 320, 800, taper, return_complex=True).abs().square()
    mels = np.log1p(np.fft.rfftfreq(1024, 1 / 32_000) / 700) / np.log1p(15_000 / 700) * 129
    filters = (1 - np.abs(mels[:, None] - np.arange(1, 129))).clip(min=0)
    return np.float32((np.log(power.numpy().T @ filters + 1e-5) + 4.5) / 5)


@pytest.mark.parametrize(
    ("name", "mean_feature", "expected"),
    [
        ("1-30226-A.ogg", -0.6024, {"Animal": 0.784, "Dog": 0.778}),
        ("1-116765-A.ogg", 0.7114, {"Chainsaw": 0.375, "Vehicle": 0.156}),
    ],
)
def test_the_network_reproduces_the_authors_scores(
    store, class_indices, real_datasets, name, mean_feature, expected
):
    network = checkpoints.load_backbone_network(build_audioset_architecture(), store.weights_path)
    weight, bias = checkpoints.read_checkpoint_layers(store.weights_path)[-1]
    network[-1].load_state_dict({"0.weight": weight, "0.bias": bias})
    inputs = compute_published_features(load_clip(real_datasets, name))
    scores = network(torch.from_numpy(inputs)[None, :, :, None]).sigmoid()[0].tolist()
    assert inputs.mean() == pytest.approx(mean_feature, abs=0.002)
    assert {key: scores[class_indices[key]] for key in expected} == pytest.approx(
        expected, abs=0.005
    )


def test_the_front_end_equals_the_authors_at_the_same_level(real_datasets):
    front_end, samples = (
        build_audioset_architecture().front_end,
        load_clip(real_datasets, "1-116765-A.ogg"),
    )
    samples = samples * np.sqrt(
        front_end.peak_power / front_end.analyse(samples).mean(axis=1).max()
    )
    # Dropping 240 samples aligns our frame n with their centred frame n + 2.
    actual = front_end.normalise(front_end.analyse(samples[240:]))[:490]
    expected = compute_published_features(samples)[2:492]
    np.testing.assert_allclose(actual[:, 4:], expected[:, 4:], atol=0.03)


@pytest.mark.parametrize(("name", "expected"), [("mn04", 983_599), ("mn10", 4_876_831)])
def test_parameter_counts_match_the_published_networks(name, expected):
    network = Network(build_audioset_architecture(name))
    # Folding leaves a bias where batch norm had a scale and a shift.
    scale_count = sum(m.out_channels for m in network.modules() if isinstance(m, torch.nn.Conv2d))
    assert sum(weight.numel() for weight in network.parameters()) + scale_count == expected


def test_wrong_weights_are_refused_with_the_file_name(store, tmp_path):
    with pytest.raises(InputError, match="does not have the layers of mn10"):
        checkpoints.load_backbone_network(spaces.build_by_name("mn10", 2), store.weights_path)
    (path := tmp_path / "mn04.pt").write_text("<html>")
    with pytest.raises(InputError, match=r"mn04\.pt is not an EfficientAT checkpoint"):
        BackboneStore("mn04", path, tmp_path).load_embedder(spaces.build_by_name("mn04", 2))


def test_mn10_loads_through_the_same_code(tmp_path):
    architecture = build_audioset_architecture("mn10")
    state, expected = {}, Network(architecture)
    modules = [m for m in expected.modules() if isinstance(m, torch.nn.Conv2d | torch.nn.Linear)]
    for index, module in enumerate(modules):
        weight, bias, prefix = module.weight.data, module.bias.data, f"features.{index}"
        if weight.ndim == 2:
            state |= {f"{prefix}.weight": weight, f"{prefix}.bias": bias}
        else:
            ones = torch.ones_like(bias)
            state |= {
                f"{prefix}.0.weight": weight.transpose(2, 3),
                f"{prefix}.1.weight": 2 * ones,
                f"{prefix}.1.running_var": 4 * ones - 1e-3,
                f"{prefix}.1.running_mean": ones,
                f"{prefix}.1.bias": bias + 1,
            }
    torch.save(state, tmp_path / "mn10.pt")
    actual = checkpoints.load_backbone_network(architecture, tmp_path / "mn10.pt")
    torch.testing.assert_close(list(actual.parameters())[:-2], list(expected.parameters())[:-2])


@pytest.mark.parametrize(("name", "tolerance"), [("mn04", 1e-4), ("mn04-int8", 0.03)])
def test_an_appended_head_computes_its_scores(store, corpus, name, tolerance):
    architecture = spaces.build_by_name(name, 3, has_negatives=True)
    embedder, audio = store.load_embedder(architecture), corpus.load_audio(32_000)
    windows = [np.resize(audio[clip][:, 0], 160_000) for clip in range(30)]
    embeddings = np.array([embedder.embed_window(window) for window in windows])
    head = fit_head(
        Examples(embeddings, corpus.targets, np.ones(30, np.float32)), False
    ).scale_logits(0.4)
    tflite = append_head(embedder.tflite, architecture, head, embeddings)
    actual = Classifier(tflite, architecture.front_end).score_batch(windows)
    np.testing.assert_allclose(actual, head.compute_scores(embeddings)[:, :3], atol=tolerance)
    assert actual.argmax(axis=1).tolist() == corpus.targets.argmax(axis=1).tolist()
    assert TFLiteGraph(tflite).operator_names <= set(OPERATORS)
    assert costs.estimate_costs(architecture).flash_bytes == pytest.approx(len(tflite), rel=0.05)
    model = schema.Model.GetRootAs(tflite)
    buffers = [model.Buffers(index) for index in range(model.BuffersLength())]
    start = np.frombuffer(tflite, np.uint8).ctypes.data
    assert {(b.DataAsNumpy().ctypes.data - start) % 16 for b in buffers if b.DataLength()} == {0}


def test_the_exported_embedding_equals_torchs(store, corpus):
    architecture = spaces.build_by_name("mn04", 3)
    network = checkpoints.load_backbone_network(architecture, store.weights_path)
    window = np.resize(corpus.load_audio(32_000)[0][:, 0], 160_000)
    inputs = torch.from_numpy(features(architecture.front_end, window)).permute(2, 0, 1)[None]
    expected = torch.nn.Sequential(*list(network)[:-1])(inputs).detach().numpy().ravel()
    actual = store.load_embedder(architecture).embed_window(window)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_a_starter_class_scores_the_highest_of_its_audioset_classes(
    store, class_indices, real_datasets
):
    dog, music, rain = (class_indices[name] for name in ("Dog", "Music", "Rain"))
    groups = [[dog], [music], [rain], [music, dog, rain], [rain, music]]
    architecture, tflite = export_starter_model(store, groups, int8=False)
    window = np.resize(load_clip(real_datasets, "1-30226-A.ogg"), 160_000)
    scores = Classifier(tflite, architecture.front_end).score_window(window).tolist()
    assert scores[0] > 0.5 > max(scores[1:3])
    assert scores[3:] == pytest.approx([scores[0], max(scores[1:3])])


def test_saturated_logits_are_scaled_to_leave_steps_for_a_threshold():
    head = Head(np.float32([[30]]), np.float32([0]), multi_label=True)
    embeddings = np.float32([[1], [-1]])
    scores = head.scale_logits(head.find_logit_factor(embeddings)).compute_scores(embeddings)
    assert 0.9 < scores[0, 0] <= 0.97


def test_a_student_learns_the_teachers_features_for_the_right_crops(store, corpus):
    torch.manual_seed(0)
    architecture, clips = (
        spaces.build_by_name("compact-w8-d3-t10", 3),
        folds.split_corpus(corpus, 1).training,
    )
    network, batches = Network(architecture), Batches(corpus, clips, architecture.front_end, seed=0)
    distiller = Distiller(load_teacher("mn04", store, corpus), architecture, network, clips)
    optimiser = torch.optim.Adam([*network.parameters(), *distiller.parameters()], 0.01)
    for _ in range(60):
        network(torch.from_numpy(batches.draw_augmented(32)[0]))
        optimiser.zero_grad()
        (matched_loss := distiller.compute_loss(batches.origins)).backward()
        optimiser.step()
    batches.draw_augmented(32)  # other crops than the network has run
    assert matched_loss < 0.7 * distiller.compute_loss(batches.origins)
    assert distiller.map_projection.in_features == 32, "the second stage, with steps of 0.16 s"
