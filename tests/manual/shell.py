"""Runs a script beside a throwaway server. Whatever host the script names, it reaches only loopback."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from reference import ROOT

HERE = Path(__file__).parent
BINARY = os.environ["TEST_WHARFIE_BINARY"]
IS_LONG = "TEST_MANUAL_LONG" in os.environ
GUESTS_TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "guests"
# Only there to end a script that hangs.
SECONDS = 1800 if IS_LONG else 240


class Unavailable(BaseHTTPRequestHandler):
    """Stands in for every outside service."""

    def do_GET(self):
        self.send_error(503)

    do_POST = do_PUT = do_GET

    def log_message(self, *_):
        pass


outside = ThreadingHTTPServer(("127.0.0.1", 0), Unavailable)
outside.handle_error = lambda *_: None
threading.Thread(target=outside.serve_forever, daemon=True).start()
OUTSIDE = f"127.0.0.1:{outside.server_port}"


def on_loopback(text: str) -> str:
    """Points each URL at the stand-in, even Records365's default one, and each listener at a free port."""
    text = re.sub(r"\b(http|amqp|postgres)s?://([^/\s@]*@)?[\w.:-]+", rf"\1://\g<2>{OUTSIDE}", text)
    text = re.sub(r"\b0\.0\.0\.0:\d+", "127.0.0.1:0", text)
    return re.sub(r"\[records365\.registrations\.\w+\]", rf'\g<0>\nauthority = "http://{OUTSIDE}"', text)


def write(file: str, text: str, append: bool = False) -> str:
    """The command that writes a file."""
    return f"mkdir -p {Path(file).parent} && printf %s {shlex.quote(text)} {'>>' if append else '>'}{file}"


def run(steps: list[tuple[str, str]]) -> dict[str, str]:
    """Runs named steps in one shell, and gives what each printed. Fails with the output of one that fails."""
    with tempfile.TemporaryDirectory() as folder:
        logs = {name: Path(folder, str(number)) for number, (name, _) in enumerate(steps)}
        script = [f"source {shlex.quote(str(HERE / 'session.sh'))}"]
        script += [f"{{ :\n{commands}\n}} >{logs[name]} 2>&1" for name, commands in steps]
        script += ["keep_compiled_code"]
        Path(folder, "script").write_text("\n".join(script))
        environment = os.environ | {"ROOT": str(ROOT), "GUESTS_TARGET": str(GUESTS_TARGET), "OUTSIDE": OUTSIDE}
        shell = subprocess.Popen(
            ["bash", f"{folder}/script"], env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )
        try:
            status = shell.wait(SECONDS)
        finally:
            # Ends what the script left in the background.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
        printed = {name: log.read_text(errors="replace") for name, log in logs.items() if log.exists()}
    assert status == 0, "{} failed:\n{}".format(*[("the start", ""), *printed.items()][-1])
    return printed
