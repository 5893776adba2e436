"""Against Ranmal et al., "ESC-NAS", Sensors 24:3749 (2024)."""

import numpy as np
import pytest
import torch

from nas.engine.architectures import spaces
from nas.engine.architectures.layers import InfeasibleError
from nas.engine.data import folds
from nas.engine.evaluation.paper_crops import TEST_CROPS, cut_test_crops
from nas.engine.evaluation.results import Recipe
from nas.engine.hardware import costs, targets, timing
from nas.engine.search import strategies
from nas.engine.training import experiment
from nas.engine.training.paper_batches import PaperBatches, compute_peak_gains_db, mix_crops
from nas.engine.training.recipes import build_training_setup, get_paper_rate_factor
from sensors_agent.classifier import Classifier

FRONT_END = spaces.build_escnas(16, 2, 10).front_end
RAM_MIB = {8: 2.31, 16: 1.16, 32: 0.58}
# Tables 1 to 4: k, c, flash in KiB, and accuracy where the network was trained. Then the winner.
TABLES = {
    "FSC22": ([
        (8, 2, 23.21, 44.36), (8, 3, 31.35, 49.49), (8, 4, 42.16, 62.82), (8, 5, 55.05, 64.1),
        (8, 6, 77.58, None), (16, 2, 39.71, 53.33), (16, 3, 67.72, 60.51), (16, 4, 106.39, 68.21),
        (16, 5, 152.89, None), (32, 2, 92.63, 60.0), (32, 3, 198.53, None),
    ], "escnas-k16-c4"),
    "UrbanSound8K": ([
        (8, 2, 21.77, 38.37), (8, 3, 29.87, 44.33), (8, 4, 40.38, 46.39), (8, 5, 53.42, 52.35),
        (8, 6, 75.45, None), (16, 2, 37.74, 44.1), (16, 3, 65.7, 55.44), (16, 4, 104.26, 62.66),
        (16, 5, 150.73, None), (32, 2, 89.9, 49.48), (32, 3, 195.55, None),
    ], "escnas-k16-c4"),
    "ESC-10": ([
        (8, 2, 21.97, 15.0), (8, 3, 29.93, 37.5), (8, 4, 40.61, 25.0), (16, 2, 37.78, 60.0),
        (16, 3, 65.70, 31.25), (32, 2, 90.10, 20.0), (32, 3, 195.62, None),
    ], "escnas-k16-c2"),
    "ESC-50": ([
        (8, 2, 26.45, 37.0), (8, 3, 34.65, 51.0), (8, 4, 45.48, 55.5), (8, 5, 58.45, 61.5),
        (8, 6, 58.48, None), (16, 2, 43.21, 49.5), (16, 3, 71.59, 58.25), (16, 4, 110.52, 65.5),
        (16, 5, 157.13, None), (32, 2, 97.4, 55.75), (32, 3, 203.85, None),
    ], "escnas-k16-c4"),
}  # fmt: skip


@pytest.mark.parametrize(
    ("k", "c", "flash_kib"), [row[:3] for row in TABLES["FSC22"][0] if row[1] < 6]
)
def test_table_1_ram_and_flash(k, c, flash_kib):
    estimate = costs.estimate_costs(spaces.build_escnas(k, c, classes=26, first_pool=k))
    assert estimate.arena_bytes / 2**20 == pytest.approx(RAM_MIB[k], rel=0.01)
    assert estimate.flash_bytes / 2**10 == pytest.approx(flash_kib, rel=0.12)


@pytest.mark.parametrize("dataset", TABLES)
def test_occam_visits_the_papers_rows_in_order_and_picks_its_winner(dataset):
    rows, winner = TABLES[dataset]
    ladder, scores = spaces.SPACES["escnas"].occam_grid, []
    for k, c, flash_kib, accuracy in rows:
        name = strategies.propose_next_architecture(ladder, scores)
        assert name == f"escnas-k{k}-c{c}-p{k}"
        try:
            costs.estimate_costs(spaces.build_by_name(name, 10))
            published = costs.Costs(0, 0, 0, flash_kib * 2**10, RAM_MIB[k] * 2**20, 0)
            fits = not targets.find_violations(
                published, timing.Timing(0, 0, True), targets.BUILT_IN["escnas-paper"]
            )
        except InfeasibleError:
            fits = False
        assert fits == (accuracy is not None)
        scores.append(accuracy / 100 if fits else strategies.UNFIT)
    assert strategies.propose_next_architecture(ladder, scores) is None
    k, c, *_ = rows[strategies.select_winner(scores, [row[2] for row in rows])]
    assert spaces.strip_search_pool(ladder.name_at(k, c)) == winner


def test_the_pi_estimate_is_anchored_on_table_6():
    assert timing.estimate_latency(
        spaces.build_escnas(16, 4, 26), "pi-3"
    ).network_ms == pytest.approx(57.33)
    assert timing.estimate_latency(spaces.build_escnas(16, 2, 10), "pi-3").network_ms < 57.33


def test_the_sgd_settings_and_schedule(corpus):
    architecture, split = spaces.build_escnas(4, 2, 3), folds.split_corpus(corpus, None)
    method = build_training_setup(
        Recipe("paper"), torch.nn.Linear(1, 1), architecture, corpus, split
    )
    [sgd] = method.optimisers
    settings = [sgd.defaults[name] for name in ("lr", "momentum", "nesterov", "weight_decay")]
    assert (settings, method.batch_size) == ([0.1, 0.9, True, 5e-4], 64)
    rates = [
        0.1 * get_paper_rate_factor(epoch / 2000)
        for epoch in (0, 9, 10, 599, 600, 1200, 1800, 1999)
    ]
    assert rates == pytest.approx([0.01, 0.01, 0.1, 0.1, 0.01, 0.001, 0.0001, 0.0001])


def tone(hertz, amplitude=1.0):
    return amplitude * torch.sin(2 * torch.pi * hertz * torch.arange(30_000) / 20_000)[None]


def test_gain_is_the_a_weighted_energy_of_the_loudest_frame():
    burst = tone(1000) * (torch.arange(30_000) < 4096)
    gains = compute_peak_gains_db(torch.cat([tone(1000), burst, tone(100), tone(1000, 0)]), 20_000)
    assert (gains[:3] - gains[0]).tolist() == pytest.approx([0, 0, -19.1], abs=0.2)
    assert gains[3] == pytest.approx(-80)


def test_a_mix_is_heard_in_its_labels_ratio_whatever_the_clips_levels():
    mixed = mix_crops(tone(1000, 0.01), tone(250), torch.tensor([0.8]), 20_000)[0]
    amplitudes = torch.fft.rfft(mixed).abs()
    heard_at_250 = amplitudes[375] * 10 ** (-8.67 / 20)
    assert float(amplitudes[1500] / heard_at_250) == pytest.approx(0.8 / 0.2, rel=0.02)


def test_each_example_mixes_two_different_classes_within_6_db(corpus):
    inputs, shares = PaperBatches(corpus, np.arange(30), FRONT_END, seed=0).draw_augmented(64)
    assert inputs.shape == (64, 1, 30_225, 1)
    assert ((shares > 0).sum(axis=1) == 2).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1, atol=1e-6)
    peaks_db = 20 * np.log10(np.abs(inputs).max(axis=(1, 2, 3)))
    assert -6 <= peaks_db.min() < -5 < 5 < peaks_db.max() <= 6


def test_crops_are_scaled_by_up_to_a_quarter_and_reach_into_the_padding(corpus):
    batches = PaperBatches(corpus, np.arange(30), FRONT_END, seed=0)
    batches._clips[0] = np.arange(1, 100_001, dtype=np.float32)
    crops = np.array([batches._crop(0).numpy() for _ in range(200)])
    speeds = [np.median(np.diff(crop[crop > 0])) for crop in crops]
    assert 0.79 < min(speeds) < 0.83 < 1.2 < max(speeds) < 1.26
    assert 0.4 < (crops == 0).mean(axis=1).max() <= 0.5


def test_ten_crops_span_the_clip_repeated_to_five_seconds_and_padded():
    clip = np.arange(1, 30_001, dtype=np.float32)
    padded = np.pad(np.resize(clip, 100_000), 30_225 // 2)
    starts = np.arange(TEST_CROPS) * 11_111
    np.testing.assert_array_equal(
        cut_test_crops(clip, FRONT_END), [padded[s : s + 30_225] for s in starts]
    )


def test_the_recipe_learns_and_its_int8_file_hears_quiet_audio(corpus):
    curve, architecture = [], spaces.build_by_name("escnas-k4-c2", 3)
    split = folds.split_corpus(corpus, 1)
    outcome = experiment.Experiment(
        architecture, corpus, split, Recipe("paper", epochs=40), on_point=curve.append
    ).run()
    assert outcome.steps == 40
    assert curve[-1].loss < 0.7 * curve[0].loss
    assert outcome.test.evaluation.score >= 5 / 6

    classifier, audio = Classifier(outcome.tflite, FRONT_END), corpus.load_audio(20_000)
    for clip in split.test:
        window = audio[clip][:30_225, 0]
        faint = (
            window / np.abs(window).max() / 1000
        )  # -60 dBFS: below one step of a fixed int8 scale
        recorded = np.rint(faint * 2**23).astype(np.float32) / 2**23
        np.testing.assert_allclose(
            classifier.score_window(recorded), classifier.score_window(window), atol=0.03
        )
