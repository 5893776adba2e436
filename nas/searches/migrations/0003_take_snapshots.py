"""Until now no dataset could be edited, so each is still what its searches and models saw."""

import zlib
from typing import Any

import msgspec
from django.db import migrations
from django.db.models.functions import Left


def take_snapshots(apps: Any, editor: Any) -> None:
    snapshots, taken = apps.get_model("datasets", "Snapshot").objects, {}
    apps.get_model("datasets", "Clip").objects.update(sound=Left("digest", 32))
    for dataset in apps.get_model("datasets", "Dataset").objects.filter(state="done"):
        dataset.problems = [problem | {"kind": "unreadable"} for problem in dataset.problems]
        dataset.layouts = ["an earlier import"]
        dataset.save()
        rows = dataset.clips.values_list(
            "file", "digest", "sound", "labels", "unknown", "fold", "source"
        )
        shared = ("name", "classes", "fine_labels", "multi_label", "clip_count", "folds")
        taken[dataset.pk] = snapshots.create(
            dataset=dataset,
            clips_data=zlib.compress(msgspec.msgpack.encode(list(rows))),
            **{name: getattr(dataset, name) for name in shared},
        ).pk
    for search in apps.get_model("searches", "Search").objects.all():
        search.snapshot_id = taken[search.dataset_id]
        search.pretraining_ids = [taken.get(pk, 0) for pk in search.pretraining_ids]
        search.background_id = search.background_id and taken.get(search.background_id, 2**31)
        search.save()
    for model in apps.get_model("registry", "ModelVersion").objects.all():
        was = model.dataset_snapshot
        model.snapshot_id = (
            taken.get(model.dataset_id)
            or snapshots.create(
                name=was["name"],
                clip_count=was["clips"],
                clips_data=zlib.compress(msgspec.msgpack.encode([])),
            ).pk
        )
        snapshots.filter(pk=model.snapshot_id).update(sha256=was["sha256"])
        model.fold_results = [
            {"fold": int(fold), "score": score} for fold, score in model.fold_scores.items()
        ]
        model.save()


class Migration(migrations.Migration):
    dependencies = [("searches", "0002_snapshots"), ("registry", "0002_snapshots")]
    operations = [migrations.RunPython(take_snapshots)]
