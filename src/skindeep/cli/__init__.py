"""The command line: arguments in, messages and an exit status out."""

import sys
from typing import NoReturn

from skindeep.cli.commands import app
from skindeep.core.errors import InputError, RunError, brief, is_out_of_memory
from skindeep.core.messages import printable


def _fail(status: int, message: str) -> NoReturn:
    print(printable(message), file=sys.stderr)
    sys.exit(status)


def main() -> None:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # The shell has expanded what it should. On Windows, the default would also expand a quoted pattern.
        app(prog_name="skindeep", windows_expand_args=False)
    except InputError as error:
        _fail(2, f"Error: {error}")
    except RunError as error:
        _fail(1, f"Error: {error}")
    except OSError as error:
        _fail(1, f"Error: {error}. Earlier results are whole: mend the cause, and repeat the command to go on.")
    except KeyboardInterrupt:
        _fail(130, "Interrupted.")
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        _fail(1, f"Error: memory ran out. Lower --batch-size or --size. ({brief(error)})")
