"""On a tiny AST with random weights. It runs the real code, and says nothing of a real teacher."""

import pytest
import torch
from django.core.management import CommandError

from nas.datasets.ordering import import_now
from nas.engine.data import folds
from nas.engine.training.teacher import load_teacher
from nas.registry.models import ModelVersion
from nas.searches.starting import create_training
from sensors_agent.errors import InputError


@pytest.fixture(scope="module")
def tiny_ast(tmp_path_factory):
    import transformers

    folder = tmp_path_factory.mktemp("ast")
    torch.manual_seed(0)
    config = transformers.ASTConfig(
        hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16,
        max_length=256,
    )  # fmt: skip
    transformers.ASTForAudioClassification(config).save_pretrained(folder)
    transformers.ASTFeatureExtractor(max_length=256).save_pretrained(folder)
    return str(folder)


def test_it_changes_the_model(dataset, tiny_ast, escnas):
    command = ["train", "street", "--arch", "compact-w4-d2", "--epochs", 3]
    escnas(*command)
    assert escnas(*command, "--teacher", tiny_ast)["recipe"]["teacher"] == tiny_ast
    taught, untaught = (version.read_tflite() for version in ModelVersion.objects.all())
    assert taught != untaught


def test_a_search_draws_its_line(dataset, tiny_ast, escnas, admin_client):
    found = escnas("search", "street", "--budget", 1, "--teacher", tiny_ast)
    assert found["trials"][0]["role"] == "teacher"
    assert found["teacher_score"] == found["trials"][0]["score"] > 0
    page = admin_client.get(f"/searches/{found['search']}/").text
    assert f'"teacher": {found["teacher_score"]}' in page


def test_like_its_students_it_is_tested_on_background_clips(dataset, mixed_folder, tiny_ast):
    search = create_training(import_now("mixed", str(mixed_folder)), classes={"car": ["engine"]})
    search.background_id = dataset.snapshot().pk
    corpus = search.corpus()
    split = folds.split_corpus(corpus, 1)
    tested = load_teacher(tiny_ast, None, corpus).evaluate(split).clips
    assert tested == len(split.test) + 4, "two clips each of birds and sirens"


def test_a_folder_with_no_model_fails_with_the_reason(dataset, tmp_path, escnas):
    with pytest.raises(CommandError, match="cannot be loaded as an audio model"):
        escnas("train", "street", "--teacher", tmp_path)


def test_only_an_administrator_may_name_a_folder(dataset, tiny_ast):
    with pytest.raises(InputError, match="if an administrator gives it"):
        create_training(dataset, teacher=tiny_ast)
