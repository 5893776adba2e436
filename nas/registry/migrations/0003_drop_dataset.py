from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("registry", "0002_snapshots"), ("searches", "0003_take_snapshots")]
    operations = [
        migrations.RemoveField("modelversion", name)
        for name in ("dataset", "dataset_snapshot", "fold_scores")
    ]
