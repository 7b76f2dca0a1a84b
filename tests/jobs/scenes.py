"""Small real programs, well and unwell: scenes.py FUNCTION. Each prints a line once it has begun."""

import asyncio
import concurrent.futures
import ctypes
import fcntl
import http.server
import mmap
import multiprocessing
import os
import queue
import signal
import socket
import struct
import subprocess
import sys
import threading
import time

LONG = 600


def work(seconds):
    end = time.process_time() + seconds
    while time.process_time() < end:
        sum(range(200))


def in_thread(function, *arguments):
    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    return thread


def tick():
    while True:
        time.sleep(0.2)


def held_lock():
    lock = threading.Lock()
    lock.acquire()
    return lock


# Programs that are well.


def sleep():
    time.sleep(LONG)


def join_sleeping_thread():
    in_thread(sleep).join()


def join_ticking_thread():
    in_thread(tick).join()


def queue_with_slow_producer():
    items = queue.Queue()
    in_thread(lambda: (sleep(), items.put(1)))
    items.get()


def thread_pool():
    concurrent.futures.ThreadPoolExecutor(4).submit(time.sleep, LONG).result()


def event_and_timer():
    event = threading.Event()
    threading.Timer(LONG, event.set).start()
    event.wait()


def lock_held_by_sleeper():
    lock = held_lock()
    in_thread(lambda: (sleep(), lock.release()))
    lock.acquire()


def event_loop():
    asyncio.run(asyncio.sleep(LONG))


def http_server():
    http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler).serve_forever()


def server_in_thread():
    in_thread(socket.create_server(("127.0.0.1", 0)).accept)
    threading.Event().wait()


def wait_for_child():
    subprocess.run(["sleep", str(LONG)], capture_output=True)


def process_pool():
    multiprocessing.Pool(2).map(time.sleep, [LONG])


def fed_by_parent():
    items = multiprocessing.Queue()
    multiprocessing.Process(target=items.get).start()
    sleep()


def read_input():
    sys.stdin.read()


def pause():
    signal.pause()


def slow_steps():
    while True:
        work(0.03)
        time.sleep(0.5)


def write_file():
    with open("checkpoint", "wb", buffering=0) as file:
        while True:
            file.seek(0)
            file.write(bytes(1 << 20))
            os.fsync(file.fileno())
            time.sleep(0.05)


def ping_pong():
    ours, theirs = socket.socketpair()
    while os.fork() == 0:
        while True:
            time.sleep(0.3)
            theirs.send(b".")
    while True:
        ours.recv(1)


def spin_natively():
    """Never returns to Python, like CUDA's wait for a kernel."""
    lock, libc = ctypes.c_int(), ctypes.CDLL(None)
    libc.pthread_spin_init(ctypes.byref(lock), 0)
    libc.pthread_spin_lock(ctypes.byref(lock))
    libc.pthread_spin_lock(ctypes.byref(lock))


def one_long_call():
    spin_natively()


def compute():
    while True:
        sum(range(200))


def many_calls():
    while True:
        work(0.01)
        work(0.01)


def two_busy_workers():
    results = multiprocessing.Queue()

    def load():
        while True:
            work(0.04)
            time.sleep(0.005)
            results.put(1)

    for _ in range(2):
        multiprocessing.Process(target=load).start()
    while True:
        results.get()


def slow_mount():
    """Mounts a file system of one file, each read of which takes a tenth of a second."""
    lookup_attributes, opening, reading, starting = 3, 14, 15, 26
    open("shard", "w").close()
    device = os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={device},rootmode=100000,user_id=0,group_id=0".encode()
    assert ctypes.CDLL(None).mount(b"slow", b"shard", b"fuse", 0, options) == 0
    subprocess.Popen([sys.executable, __file__, "read_slow_mount"], stdout=subprocess.DEVNULL)
    replies = {
        starting: struct.pack("4I2H2I2H8I", 7, 28, 0, 0, 0, 0, 4096, 1, 0, 0, *[0] * 8),
        lookup_attributes: struct.pack("Q2I6Q10I", 0, 0, 0, 1, 1 << 30, *[0] * 7, 0o100644, 1, *[0] * 5),
        opening: struct.pack("Q2I", 0, 1, 0),
        reading: b".",
    }
    while True:
        _, operation, number = struct.unpack_from("2IQ", os.read(device, 1 << 20))
        time.sleep(0.1 if operation == reading else 0)
        reply = replies.get(operation, b"")
        os.write(device, struct.pack("IiQ", 16 + len(reply), 0 if reply else -38, number) + reply)


def read_slow_mount():
    descriptor = os.open("shard", os.O_RDONLY)
    while True:
        os.read(descriptor, 1)


# Programs that hang.


def lock_beside_timer():
    threading.Timer(LONG, os._exit, [0]).start()
    held_lock().acquire()


def lock_beside_ticking_thread():
    in_thread(tick)
    held_lock().acquire()


def two_locks():
    first, second = held_lock(), held_lock()
    in_thread(first.acquire)
    second.acquire()


def pipes_both_ways():
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=theirs.recv).start()
    ours.recv()


def child_hangs():
    os.mkfifo("pipe")
    subprocess.run(["cat", "pipe"])


def halts_soon():
    work(0.9)
    held_lock().acquire()


def hostile_names():
    os.mkfifo("pipe\x1b[0m")
    code = compile("def wait(token): open('pipe\\x1b[0m')\nwait('s3cret')", "/evil\x1b[2J\n.py", "exec")
    exec(code, {})


def ranks(usual, odd=None, **variables):
    """Three ranks, of which rank 1 does something else."""
    if "RANK" in os.environ:
        return (odd if odd and os.environ["RANK"] == "1" else usual)()
    common = {**os.environ, "WORLD_SIZE": "3", **variables}
    started = [
        subprocess.Popen([sys.executable, *sys.argv], env={**common, "RANK": rank}, stdout=subprocess.DEVNULL)
        for rank in "012"
    ]
    time.sleep(0.5)
    print("now", flush=True)
    for rank in started:
        rank.wait()


def barrier():
    held_lock().acquire()


def all_reduce():
    while True:
        os.sched_yield()


def spin_in_all_reduce():
    ranks(all_reduce, lock_beside_timer)


def spin_in_c():
    ranks(spin_natively, lambda: threading.Event().wait())


def spin_in_python():
    ranks(compute, two_locks)


def one_rank_sleeps():
    ranks(barrier, sleep)


def all_in_barrier():
    ranks(barrier)


def other_machine():
    ranks(barrier, WORLD_SIZE="8")


def rank_has_gone():
    ranks(barrier, sys.exit, LOCAL_WORLD_SIZE="3")


def train_and_pause():
    """Ranks step for a third of each period. Then they wait while rank 1 evaluates and saves."""
    period = float(os.environ.get("PERIOD", 30))
    with open("turn", "w") as turn:
        while True:
            work(0.002)
            time.sleep(0.02)
            if os.environ["RANK"] != "1":
                wait_in_barrier(turn)
            elif time.time() % period > period / 3:
                fcntl.flock(turn, fcntl.LOCK_EX)
                while time.time() % period < period * 0.9:
                    work(0.01)
                    time.sleep(0.03)
                while time.time() % period > period / 2:
                    with open("checkpoint", "wb") as file:
                        file.write(bytes(100_000))
                        os.fsync(file.fileno())
                    time.sleep(0.05)
                fcntl.flock(turn, fcntl.LOCK_UN)


def wait_in_barrier(turn):
    fcntl.flock(turn, fcntl.LOCK_SH)
    fcntl.flock(turn, fcntl.LOCK_UN)


def training():
    ranks(train_and_pause)


# Programs that get killed.


def fill_shared_memory():
    time.sleep(1.5)
    with open("/dev/shm/batch", "w+b") as file:
        file.truncate(1 << 24)
        mmap.mmap(file.fileno(), 0).write(bytes(1 << 24))


if __name__ == "__main__":
    scene = globals()[sys.argv[1]]
    if "ranks" not in scene.__code__.co_names:
        print("now", flush=True)
    scene()
