"""GDB's commands for the lanes of wavescope's waves. Load them with `source`."""

from __future__ import annotations

import json
from collections.abc import Callable

import gdb
import gdb.disassembler

FIRST_WAVE = 1 << 23
DEVICE_CODE = range(0x0700_0000_0000, 0x0800_0000_0000)
OPENCL_INDICES = "global_id local_id group_id global_size local_size num_groups global_offset"


def wave() -> int | None:
    """The server's number for the selected thread, if that is a wave."""
    thread = gdb.selected_thread()
    number = thread.ptid[1] if thread else 0
    return number if number >= FIRST_WAVE else None


def ask(command: str) -> str:
    answer = gdb.execute(f"monitor in {wave() or 0} {command}", to_string=True)
    if answer.startswith("error: "):
        raise gdb.GdbError(answer[len("error: ") :].strip())
    return answer


def show_lane(lane: str) -> str:
    answer = ask(f"lane {lane}")
    for cache in ("register-cache", "dcache"):
        gdb.execute(f"maint flush {cache}", to_string=True)
    return answer


def command(name: str, group: int) -> Callable[[Callable[[str], None]], None]:
    def define(action: Callable[[str], None]) -> None:
        class Command(gdb.Command):
            __doc__ = action.__doc__

            def invoke(self, argument: str, from_tty: bool) -> None:
                self.dont_repeat()
                try:
                    action(argument.strip())
                except gdb.error as error:
                    raise gdb.GdbError(str(error)) from None

        Command(name, group, gdb.COMPLETE_EXPRESSION)

    return define


@command("info lanes", gdb.COMMAND_STATUS)
def list_lanes(_: str) -> None:
    """List the lanes of the current wave, each with its state and line."""
    gdb.write(ask("lanes"))


@command("info ptx", gdb.COMMAND_STATUS)
def list_code(_: str) -> None:
    """Show the device's instructions around the current one."""
    gdb.write(ask("ptx"))


@command("info isa", gdb.COMMAND_STATUS)
def list_machine_code(_: str) -> None:
    """Show the machine's instructions around the current one, with their encodings."""
    gdb.write(ask("isa"))


def list_registers(names: str) -> None:
    """List registers and their contents: info registers [NAME | GROUP]...

    A wave's groups are scalar, vector and system."""
    if wave():
        gdb.write(ask(f"registers {names}"))
    else:
        gdb.execute(f"info all-registers {names or 'general'}")


@command("lane", gdb.COMMAND_RUNNING)
def switch_lane(argument: str) -> None:
    """Show another lane of the current wave: lane N"""
    gdb.write(show_lane(argument and str(int(gdb.parse_and_eval(argument)))))
    gdb.execute("frame")


@command("lane-print", gdb.COMMAND_DATA)
def print_across_wave(expression: str) -> None:
    """Print an expression for each lane at the current line: lane-print EXPRESSION"""
    header, *rows = ask("lanes").splitlines()
    place, level = header.index("Place"), gdb.selected_frame().level()
    own = next(row for row in rows if row.startswith("*"))
    runs: list[tuple[int, int, str]] = []

    def select(row: str) -> int:
        lane = row[1:].split()[0]
        show_lane(lane)
        gdb.execute(f"select-frame level {level}")
        return int(lane)

    def is_alike(row: str) -> bool:
        return row[place:] == own[place:] and ("inactive" in row) == ("inactive" in own)

    gdb.parse_and_eval(expression)
    try:
        for lane in (select(row) for row in rows if is_alike(row)):
            try:
                value = str(gdb.parse_and_eval(expression))
            except gdb.error as error:
                value = f"<error: {error}>"
            continues = bool(runs) and runs[-1][1:] == (lane - 1, value)
            runs.append((runs.pop()[0] if continues else lane, lane, value))
    finally:
        select(own)
    for first, last, value in runs:
        lanes = f"lane {first}" if first == last else f"lanes {first}-{last}"
        gdb.write(f"{lanes}: {value}\n")


def run_errand(errand: str) -> None:
    ask(errand)
    locking = gdb.parameter("scheduler-locking")
    gdb.execute("set scheduler-locking off", to_string=True)
    try:
        gdb.execute("continue")
    finally:
        if gdb.selected_thread():
            gdb.execute(f"set scheduler-locking {locking}", to_string=True)


@command("grid-thread", gdb.COMMAND_RUNNING)
def go_to_thread(argument: str) -> None:
    """Go to when a thread of the grid is at this place: grid-thread BLOCK THREAD

    Each is X[,Y[,Z]]. The launch runs forwards or backwards, past breakpoints."""
    run_errand(f"goto {argument}")


@command("other-access", gdb.COMMAND_RUNNING)
def go_to_other_access(_: str) -> None:
    """Go back to the other access of the race that was found last."""
    run_errand("other")


class Conditions:
    """Gives the server the text of conditions, since GDB compiles none with floats."""

    def __init__(self) -> None:
        self.sent = ""

    def forget(self, _: object) -> None:
        self.sent = ""

    def send(self, event: object) -> None:
        texts: dict[int, list[str | None]] = {}
        for point in gdb.breakpoints():
            if point.is_valid() and point.enabled:
                for location in point.locations:
                    if location.enabled and location.address in DEVICE_CODE:
                        texts.setdefault(location.address, []).append(point.condition)
        known = json.dumps([pair for pair in texts.items() if all(pair[1])])
        connection = gdb.selected_inferior().connection
        if known != self.sent and isinstance(connection, gdb.RemoteTargetConnection):
            try:
                connection.send_packet(f"qRcmd,{f'conditions {known}'.encode().hex()}")
                self.sent = known
            except gdb.error:
                self.sent = ""


class DeviceDisassembler(gdb.disassembler.Disassembler):
    def __call__(
        self, info: gdb.disassembler.DisassembleInfo
    ) -> gdb.disassembler.DisassemblerResult | None:
        connection = gdb.selected_inferior().connection
        if info.address in DEVICE_CODE and isinstance(connection, gdb.RemoteTargetConnection):
            answer = connection.send_packet(f"qwavescope.instruction:{info.address:x}")
            if answer:
                size, text = bytes.fromhex(answer.decode()).decode().split(" ", 1)
                return gdb.disassembler.DisassemblerResult(int(size), text)
        return None


class MachineCode:
    """Changes some of GDB's own commands, once there is machine code that needs it."""

    def __init__(self) -> None:
        self.is_known = False

    def notice(self, event: gdb.NewObjFileEvent) -> None:
        file = event.new_objfile
        is_ours = not file.is_file or (file.filename or "").endswith("/kernels")
        if (
            self.is_known
            or not is_ours
            or not any(map(file.lookup_global_symbol, ("$exec", "$r0")))
        ):
            return
        self.is_known = True
        # The published stubs ask for a class, and GDB for an instance.
        gdb.disassembler.register_disassembler(DeviceDisassembler("wavescope"))  # type: ignore[arg-type]
        command("info registers", gdb.COMMAND_STATUS)(list_registers)
        for name in ("reverse-step", "reverse-next"):
            gdb.execute(f"define hook-{name}\nmonitor back-by-lines\nend")
        # These read threadIdx and its kin.
        gdb.execute("skip -gfile amd_detail/amd_hip_runtime.h", to_string=True)


def name_lane(_: object) -> None:
    if wave():
        try:
            gdb.write(ask("lane"))
        except gdb.GdbError:
            pass  # The wave has left its kernel.


def install() -> None:
    conditions = Conditions()
    gdb.events.cont.connect(conditions.send)
    gdb.events.breakpoint_modified.connect(conditions.send)
    gdb.events.exited.connect(conditions.forget)
    gdb.events.new_objfile.connect(MachineCode().notice)
    gdb.events.stop.connect(name_lane)
    for name in OPENCL_INDICES.split():
        gdb.execute(f"macro define get_{name}(axis) __{name}[axis]")
    gdb.execute("macro define isnan(x) ((x) != (x))")
    gdb.execute("macro define isfinite(x) ((x) - (x) == 0)")
    gdb.execute("macro define isinf(x) ((x) == (x) && (x) - (x) != 0)")
    gdb.execute("set breakpoint pending on")
    # Waves come and go by the thousand.
    gdb.execute("set print thread-events off")


install()
