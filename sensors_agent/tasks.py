import asyncio
from collections.abc import Coroutine


async def until_first_failure(*jobs: Coroutine[None, None, None]) -> None:
    """Run the jobs together. The first to fail stops the others, and its error is raised bare."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
