"""What a user may say about a dataset's layout, where its files leave that open."""

from msgspec import Struct

from sensors_agent.errors import InputError

PREVIEW_ROWS = 8


class Choices(Struct, frozen=True):
    """Columns go by their titles. An empty one is guessed, and "-" means that there is none."""

    by_folders: bool = False  # whatever tables and label files there are
    label: str = ""  # for every clip, likewise
    subset: str = ""
    table: str = ""
    file_column: str = ""
    label_columns: tuple[str, ...] = ()
    fold_column: str = ""
    group_column: str = ""
    start_column: str = ""
    end_column: str = ""
    empty_is_negative: bool = False


class Preview(Struct, frozen=True):
    titles: list[str]
    rows: list[list[str]]
    row_count: int
    matched: int  # rows that name one of the audio files
    guess: Choices


class QuestionError(InputError):
    """The import can go on once someone has chosen, or has mended a table."""

    def __init__(self, message: str, previews: list[Preview]) -> None:
        super().__init__(message)
        self.previews = previews
