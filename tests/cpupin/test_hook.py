"""These tests cover the hook's XML and its socket. e2e passes the XML to libvirt."""

import asyncio
import platform
import re

import pytest
from lxml import etree

from superpod.cli.cpupin import hook as command
from superpod.cpupin import RefusalError
from superpod.cpupin.hook.allocation import allocated_cpus, assign
from superpod.cpupin.hook.domain_xml import pin
from superpod.cpupin.hook.sidecar import Hook
from superpod.cpupin.names import CACHE_MODES
from superpod.runtime.errors import CannotRunError
from testing.cpupin import wire
from testing.cpupin.machines import FIXTURES, samples

DOMAIN = FIXTURES / "domain.xml"
PINNED = FIXTURES / "domain-pinned.xml"
TWO_CORES = [(0, 8), (1, 9)]


@pytest.fixture
def hook(cpupin, machine, tmp_path):
    def hook(xml, cpus="0,8,1,9"):
        (path := tmp_path / "domain.xml").write_bytes(xml)
        return cpupin("hook", "--sysfs", machine.root, "--pinned-cpus", cpus, "--domain-file", path)

    return hook


def pinned(body, cores=TWO_CORES, mode="auto"):
    return etree.fromstring(pin(f"<domain>{body}</domain>".encode(), cores, mode))


def test_the_output_is_the_reviewed_file_and_stays_so(hook):
    expected = (0, PINNED.read_text().strip(), "")
    assert hook(DOMAIN.read_bytes()) == hook(PINNED.read_bytes()) == expected
    assert hook(pin(DOMAIN.read_bytes(), [(2, 10), (3, 11)], "emulate")) == expected


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: ('<?xml version="1.0" encoding="UTF-16"?>\n' + text).encode("utf-16"),
        lambda text: f"\n\n{text}\n\n".encode(),
    ],
)
def test_a_domain_as_editors_save_it(hook, saved):
    assert hook(saved(DOMAIN.read_text()))[1] == PINNED.read_text().strip()


@pytest.mark.parametrize(
    "path", [DOMAIN, *samples("kubevirt/domain-[ahx]*.xml")], ids=lambda path: path.name
)
def test_all_else_is_kept(path):
    def rest(xml):
        domain = etree.fromstring(xml, etree.XMLParser(remove_blank_text=True))
        for ours in domain.xpath("cputune | cpu/model | cpu/cache"):
            ours.getparent().remove(ours)
        for element in domain.xpath("vcpu | cpu"):
            element.attrib.clear()
        return etree.tostring(domain, method="c14n")

    cores = TWO_CORES if path == DOMAIN else TWO_CORES[:1]
    result = pin(path.read_bytes(), cores, "auto")
    assert rest(result) == rest(path.read_bytes())
    assert b"xmlns:qemu=" in result
    assert pin(result, cores, "auto") == result


def test_other_tuning_stays_and_named_iothreads_are_pinned():
    domain = pinned(
        "<vcpu placement='auto'>2</vcpu><iothreads>3</iothreads>"
        "<iothreadids><iothread id='7'/><iothread id='1'/></iothreadids>"
        "<cputune><shares>9</shares><vcpupin vcpu='5' cpuset='3'/></cputune>"
    )
    assert domain.xpath("cputune/iothreadpin/@iothread") == ["1", "2", "7"]
    assert domain.xpath("cputune/vcpupin/@vcpu") == ["0", "1"]
    assert domain.xpath("cputune/shares/text() | vcpu/@placement") == ["static", "9"]


def test_only_enabled_vcpus_count():
    entries = "".join(f"<vcpu id='{n}' enabled='{'no' if n % 2 else 'yes'}'/>" for n in range(4))
    assert pinned(f"<vcpu>4</vcpu><vcpus>{entries}</vcpus>").xpath("//@vcpu") == ["0", "2"]
    assert pinned("<vcpu current='2'>8</vcpu>").xpath("//@vcpu") == ["0", "1"]


@pytest.mark.parametrize(
    ("architecture", "mode", "cache"),
    [
        ("x86_64", "auto", [{"mode": "passthrough"}]),
        ("aarch64", "auto", []),
        ("aarch64", "passthrough", [{"mode": "passthrough"}]),
        ("x86_64", "emulate", [{"mode": "emulate", "level": "3"}]),
        ("x86_64", "disable", [{"mode": "disable"}]),
        ("x86_64", "none", []),
    ],
)
def test_the_cache_mode(architecture, mode, cache):
    domain = pinned(f"<os><type arch='{architecture}'/></os><vcpu>4</vcpu>", mode=mode)
    assert [dict(element.attrib) for element in domain.findall("cpu/cache")] == cache


@pytest.mark.parametrize(
    ("kind", "guest", "host", "modes"),
    [
        ("kvm", "x86_64", "x86_64", ["host-passthrough", "passthrough"]),
        ("qemu", "x86_64", "x86_64", ["maximum", "passthrough"]),
        ("qemu", "aarch64", "aarch64", ["maximum"]),
        ("qemu", "aarch64", "x86_64", ["maximum"]),
        ("qemu", "x86_64", "aarch64", ["maximum"]),
    ],
)
def test_the_cpu_of_an_emulated_guest(monkeypatch, kind, guest, host, modes):
    monkeypatch.setattr(platform, "machine", lambda: host)
    xml = DOMAIN.read_text().replace('"kvm"', f'"{kind}"').replace('"x86_64"', f'"{guest}"')
    domain = etree.fromstring(pin(xml.encode(), TWO_CORES, "auto"))
    assert domain.xpath("cpu/@mode | cpu/cache/@mode | cpu/model") == modes


def test_the_hook_takes_every_cache_mode_that_the_webhook_passes_on():
    (flag,) = [param for param in command.params if param.name == "cache_mode"]
    assert tuple(flag.type.choices) == CACHE_MODES


@pytest.mark.parametrize(
    ("cores", "vcpus", "threads", "cpus"),
    [
        (TWO_CORES, 4, 2, [0, 8, 1, 9]),
        (TWO_CORES, 4, 1, [0, 8, 1, 9]),
        (TWO_CORES, 2, 1, [0, 1]),
        ([(0, 1, 2, 3), (4, 5, 6, 7)], 4, 2, [0, 1, 4, 5]),
        ([(0, 1), (12,)], 3, 1, [0, 1, 12]),
        ([(0, 1), (12,)], 2, 1, [0, 12]),
        (TWO_CORES, 1, 1, None),
        (TWO_CORES, 2, 2, None),
        (TWO_CORES, 3, 1, None),
        (TWO_CORES, 6, 1, None),
        ([(0,), (1,)], 2, 2, None),
        ([(0, 1), (12,)], 4, 2, None),
    ],
)
def test_each_vcpu_gets_a_cpu_and_guest_siblings_are_host_siblings(cores, vcpus, threads, cpus):
    if cpus:
        assert assign(cores, vcpus, threads) == cpus
    else:
        with pytest.raises(RefusalError, match="does not suit the guest"):
            assign(cores, vcpus, threads)


def test_the_allocations_of_several_sockets_are_joined():
    variables = {"PINNED_CPUS_SOCKET_10": "7", "PINNED_CPUS_SOCKET_2": "4,12"}
    assert allocated_cpus("7", variables) == [4, 12, 7]
    assert allocated_cpus("1", variables) == [1]


@pytest.mark.parametrize(
    ("xml", "cpus", "status", "message"),
    [
        (None, "0,8", 1, "does not suit the guest (vCPUs: 4, threads a core: 2)"),
        (None, "0,1,2,3", 1, "a part of a core: it lacks CPU 8-11"),
        (None, "0,8,98,99", 1, "CPU 98-99, not online"),
        (None, "0,8,0,8", 2, "names CPU 0,8 twice"),
        (None, "", 2, "PINNED_CPUS is not set"),
        (None, "all", 2, "PINNED_CPUS: 'all' is not a list"),
        (b"", "0,8", 2, "not well-formed"),
        (b"<domain><vcpu>1</vcpu></domain>`", "0,8", 2, "Extra content"),
        (b"<network/>", "0,8", 2, "not a libvirt <domain>"),
        (b"<domain/>", "0,8", 2, "has no <vcpu>"),
        (b"<domain><vcpu>999999999</vcpu></domain>", "0,8", 2, "not a number from 1 to 8192"),
        (b"<domain><vcpu current='2'>1</vcpu></domain>", "0,8", 2, "enables vCPU 1"),
        (b"<!DOCTYPE domain [<!ENTITY n '1'>]><domain/>", "0,8", 2, "DOCTYPE"),
        (b"<a>" * 5000, "0,8", 2, "not well-formed"),
        (b" " * 5_000_000, "0,8", 2, "limit of 4 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_refusals(hook, xml, cpus, status, message):
    result = hook(DOMAIN.read_bytes() if xml is None else xml, cpus)
    assert result[:2] == (status, "")
    assert message in result[2]


def test_the_sidecar_speaks_kubevirts_protocol_and_ends_with_the_guest(
    daemon, machine, short_folder
):
    places = f"--sysfs={machine.root}", f"--hook-dir={short_folder}"
    sidecar = daemon("hook", *places, PINNED_CPUS="0,8,1,9").wait_until_ready()
    (socket,) = short_folder.iterdir()
    info = wire.call(socket, "/kubevirt.hooks.info.Info/Info")
    assert info[4] == [b"v1alpha3"]
    assert [wire.decode(point)[1] for point in info[3]] == [[b"OnDefineDomain"], [b"Shutdown"]]

    def define(xml):
        return wire.call(socket, f"{callbacks}/OnDefineDomain", (1, xml), (2, "{}"))[1]

    callbacks = "/kubevirt.hooks.v1alpha3.Callbacks"
    assert "CPU pinning: the domain has no <vcpu>" in wire.refusal(define, "<domain/>")
    assert define(DOMAIN.read_bytes()) == [PINNED.read_bytes()]
    counted = re.findall(r'definitions_total\{result="(\w+)"\} 1', sidecar.get("/metrics")[1])
    assert sorted(counted) == ["pinned", "refused"]
    assert wire.call(socket, f"{callbacks}/Shutdown") == {}
    assert sidecar.popen.wait(30) == 0
    assert not socket.exists()


@pytest.mark.parametrize(
    "domain", [None, b"<domain/>", DOMAIN.read_bytes()], ids=lambda d: d and d[:9].decode()
)
def test_the_sidecar_gives_up_its_cores_unless_it_has_pinned_in_time(
    machine, short_folder, monkeypatch, domain
):
    async def play():
        loop, hook = (
            asyncio.get_running_loop(),
            Hook(short_folder, [0, 8, 1, 9], machine.root, "auto"),
        )
        running = asyncio.create_task(hook.run())
        real, skipped = loop.time, []
        monkeypatch.setattr(loop, "time", lambda: real() + sum(skipped))

        async def runs_after(seconds):
            skipped.append(seconds)
            await asyncio.wait([running], timeout=0.05)
            return not running.done()

        assert await runs_after(0)
        assert await runs_after(3600), "the launcher may be slow to start"
        (socket,) = short_folder.iterdir()
        await asyncio.to_thread(wire.call, socket, "/kubevirt.hooks.info.Info/Info")
        define = socket, "/kubevirt.hooks.v1alpha3.Callbacks/OnDefineDomain", (1, domain)
        if domain == b"<domain/>":
            await asyncio.to_thread(wire.refusal, wire.call, *define)
        elif domain:
            await asyncio.to_thread(wire.call, *define)
        assert await runs_after(500)
        if domain == DOMAIN.read_bytes():
            assert await runs_after(86400)
        else:
            skipped.append(100)
            with pytest.raises(CannotRunError, match="no domain was pinned within 10 minutes"):
                await asyncio.wait_for(running, 30)

    asyncio.run(play())
