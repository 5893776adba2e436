"""The `escnas` command: Django's manage.py, with a data folder that prepares itself."""

import gc
import os
import sys
import tempfile

USAGE = """\
usage: escnas COMMAND [options]

  serve            run the site and its workers; --demo adds a synthetic city
  create_starter_model
                   make a pretrained model that needs no dataset
  import_dataset   import labelled audio from a folder, an archive or the catalogue
  add_clips        add more audio to a dataset
  combine_datasets make one dataset of several
  check_dataset    list faulty clips, and those that are likely mislabelled
  edit_dataset     rename, merge or drop classes, drop copies, or remake folds
  export_dataset   write a dataset as a zip
  describe         estimate what an architecture costs
  train            train one architecture into a model
  search           find and train the best architecture for a target
  add_target       describe a device of your own
  export           write a model's .tflite file, signed bundle, C array and card
  classify         label audio files with a model
  score_model      score a model on any dataset
  calibrate_model  set thresholds from a false-alarm budget, or by hand
  import_model     take in a .tflite file that was made elsewhere
  delete_model     delete a model that no sensor uses
  add_sensor       register a sensor and get its enrolment code
  import_sensors   register many from a CSV file
  esp32_image      write the settings that an ESP32-S3 is flashed with
  ssh              install, upgrade or restart agents, or fetch their logs
  change_sensor    pin or unpin a sensor, or revoke its credential
  benchmark        measure a model on a sensor
  rollout          put a model on sensors, or try it in shadow
  change_rollout   pause, resume, cancel, retry or roll back
  calibrate        turn a sensor's levels into dB(A)
  export_sound     write readings, events or levels as CSV or GeoJSON
  api_token        print a token for the REST API
  sign_in_link     print a link that signs you in once
  changepassword   set a password: escnas changepassword admin
  backup           write everything to one file, even while serving
  restore          fill a new installation from a backup
  worker           run one more worker
  remove_demo      delete everything that the demo made

`escnas COMMAND --help` explains one, and `escnas help` lists Django's as well.
"""
# These must see the database as it is, or do not use it.
_UNPREPARED = {"check", "help", "makemigrations", "migrate", "restore", "showmigrations"}


def main() -> None:
    arguments = sys.argv[1:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(USAGE, end="")
        return
    os.environ["DJANGO_SETTINGS_MODULE"] = "escnas_web.settings"
    # torch has its own threads. NumPy's would spin against them over tiny matrices.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.disable()  # loading makes many objects and little garbage
    import django
    from django.conf import settings
    from django.core.exceptions import ImproperlyConfigured
    from django.core.management import execute_from_command_line
    from django.db import OperationalError

    try:
        django.setup()
        tempfile.tempdir = str(settings.SCRATCH_DIR)
        if arguments[0] not in _UNPREPARED and not {"-h", "--help"} & set(arguments):
            _migrate_if_needed()
    except ImproperlyConfigured as error:
        sys.exit(f"escnas: {error}")
    except OperationalError as error:
        sys.exit(f"escnas: Cannot use the database (DATABASE_URL): {error}")
    except OSError as error:
        sys.exit(f"escnas: Cannot use the data folder (ESCNAS_DATA_DIR): {error}")
    gc.freeze()
    gc.enable()
    execute_from_command_line(["escnas", *arguments])


def _migrate_if_needed() -> None:
    from django.conf import settings
    from django.core.management import call_command
    from django.db import connection
    from django.db.migrations.executor import MigrationExecutor
    from filelock import FileLock

    with FileLock(settings.DATA_DIR / ".migrate.lock"):
        if connection.vendor == "postgresql":  # other machines may be starting too
            connection.cursor().execute("SELECT pg_advisory_lock(hashtext('escnas migrate'))")
        executor = MigrationExecutor(connection)
        if executor.migration_plan(executor.loader.graph.leaf_nodes()):
            call_command("migrate", verbosity=0)
        connection.close()  # which gives up that lock
