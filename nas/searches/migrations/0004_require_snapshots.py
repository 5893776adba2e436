from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("searches", "0003_take_snapshots")]
    operations = [
        migrations.AlterField(
            "search",
            "snapshot",
            models.ForeignKey("datasets.snapshot", models.CASCADE, related_name="searches"),
        )
    ]
