"""Three threads that sleep in frames of every kind. Python's own view of them goes to frames.json."""

import asyncio
import json
import sys
import threading
import time
import traceback


def größte_深さ():
    time.sleep(600)


def generator():
    yield sorted(
        [1],
        key=lambda _: (
            None,
            größte_深さ(),
        ),
    )


class Model:
    def __call__(self, depth):
        if depth:
            return self(depth - 1)
        try:
            raise ValueError
        except ValueError:
            return [item for item in generator()]


async def coroutine():
    threading.Event().wait()


def report():
    time.sleep(0.2)
    threads = [
        {
            "frames": [
                {
                    "function": getattr(frame.f_code, "co_qualname", ""),
                    "file": frame.f_code.co_filename,
                    "line": line,
                }
                for frame, line in traceback.walk_stack(innermost)
            ]
        }
        for ident, innermost in sys._current_frames().items()
        if ident != threading.get_ident()
    ]
    with open("frames.json", "w") as file:
        json.dump(threads, file)
    print("now", flush=True)


# The call stands far below the first line of its code, which takes longer entries in the table of lines.
exec(compile("def far():" + "\n" * 700 + "    time.sleep(600)", "/made/up.py", "exec"))
threading.Thread(target=globals()["far"]).start()
threading.Thread(target=lambda: asyncio.run(coroutine())).start()
threading.Thread(target=report).start()
Model()(30)
