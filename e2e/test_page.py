"""`superpod ui` in a real browser, on a real API server with real agents and a controller."""

import json
import re

import pytest
from playwright.sync_api import expect

from simulator.cluster.training import devices
from testing.browser import chromium, start_ui
from testing.processes import wait_for
from testing.volcano import pod, podgroup, remove_workloads, workload_crds

pytestmark = pytest.mark.no_kubelet
expect.set_options(timeout=60_000)

HARD = {"mode": "hard", "highestTierAllowed": 1}
CONTROLLER = "--hypernode-enabled", "--quarantine-delay=1s", "--release-delay=1s"
MARKUP = '"><img src=x onerror=alert(1)><!-- cards -->{{ 7*7 }}'
_AS_IF_RELOADED = """async () => {
    const request = new XMLHttpRequest();
    request.open("GET", location.href);
    request.responseType = "document";
    await new Promise((done) => { request.onload = done; request.send() });
    const markup = (root) => root.getElementById("live").outerHTML.replace(/>[^<]*<.time>/g, "");
    return markup(request.response) === markup(document);
}"""


@pytest.fixture(scope="module")
def site(module_site):
    """superpod-0 has agents. superpod-1 has only labels, and enough nodes to need scrolling."""
    site = module_site
    site.install_our_crds()
    site.install_hypernode_crd()
    site.install_crds(workload_crds())
    site.add_domain(0, "a1 a2 a3", "0")
    site.add_domain(1, " ".join(f"b{number}" for number in range(1, 31)), "1")
    for node in ("a1", "a2", "a3"):
        # The API server adds a not-ready taint, which a node controller would remove.
        site.core.patch_node(node, [{"op": "add", "path": "/spec/taints", "value": []}])
        site.start("agent", node=node)
    site.controller = site.start("controller", *CONTROLLER)
    site.shows("superpod-0", FabricHealthy="Healthy")
    yield site
    remove_workloads(site)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def ui(site):
    site.daemons.append(start_ui(site.cluster.kubeconfig, site.folder / "ui.log"))
    return site.daemons[-1]


@pytest.fixture
def visit(browser):
    """Opens a page, which must raise no error, break no policy and ask no other server."""
    page, errors, asked = browser.new_page(viewport={"width": 1200, "height": 600}), [], set()
    page.on("pageerror", errors.append)
    page.on("console", lambda m: "net::ERR_" in m.text or errors.append(m.text))
    page.on("request", lambda request: asked.add(request.url.split("/")[2]))

    def visit(url):
        page.goto(url)
        expect(page.locator(".pulse")).to_have_text("Live", use_inner_text=True)
        return page

    yield visit
    page.close()
    assert (errors, len(asked)) == ([], 1)


def mark(page, node):
    return page.locator(f'.node[title^="{node}\\a"]')


def add_gang(site, name, nodes, **spec):
    pods = [pod(f"{name}-{i}", {"cpu": "60"}, name, nodeName=n) for i, n in enumerate(nodes)]
    site.cluster.apply(podgroup(name, len(nodes), **{"networkTopology": HARD} | spec), *pods)


def test_it_follows_gangs_a_cut_link_and_its_repair_without_a_reload(site, ui, visit):
    page = visit(ui.url + "?superpod=superpod-0")
    page.evaluate("window.loadedOnce = true")
    expect(page.locator(".ring line.up")).to_have_count(3)
    add_gang(site, "train", ["a1", "a2"])
    expect(mark(page, "a1")).to_have_text("A")
    expect(mark(page, "a3")).to_have_class("node free")

    site.hardware.fabric.set_link("a2", "a3", up=False)
    expect(page.locator(".ring line.missing")).to_have_text("a2 to a3: missing")
    expect(mark(page, "a3")).to_have_text("!")
    expect(page.locator("#history")).to_contain_text("still open")
    assert page.evaluate("window.loadedOnce")
    wait_for(lambda: page.evaluate(_AS_IF_RELOADED))

    page.keyboard.press("Escape")
    add_gang(site, "large", [""] * 40)
    expect(page.locator("#waiting")).to_contain_text("it needs room for 40 pods in one SuperPod")

    def as_doctor():
        """Nothing schedules here, which becomes a further finding after a while."""
        found = json.loads(site.command("doctor", "-ojson").stdout)["findings"]
        return page.locator("#findings li b").all_text_contents() == [f["object"] for f in found]

    wait_for(as_doctor)

    site.hardware.fabric.set_link("a2", "a3", up=True)
    expect(mark(page, "a3")).to_have_class("node free")
    wait_for(lambda: page.evaluate(_AS_IF_RELOADED))
    mark(page, "a3").click()
    expect(page.locator("#history")).to_contain_text(re.compile(r"a2 and a3.+ ago.+ ago"))
    remove_workloads(site)


def test_it_works_by_keyboard_and_an_update_keeps_focus_and_scrolling(site, ui, visit):
    page = visit(ui.url)
    page.keyboard.press("/")
    page.keyboard.type("b17")
    expect(page.locator(".card h3")).to_have_text(["superpod-1"])
    expect(page.locator(".card .node:not(.faded)")).to_have_count(1)
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator(".card")).to_have_count(2)
    for key in ["Tab"] * 4 + ["ArrowRight"]:
        page.keyboard.press(key)
    expect(page.locator(":focus")).to_have_text("superpod-1")
    page.keyboard.press("Enter")
    # This waits for the style sheet too, without which the table does not scroll.
    page.wait_for_url(re.compile(r"superpod=superpod-1"))

    table = page.get_by_role("group", name="Nodes")
    table.focus()
    table.evaluate("(element) => { element.scrollTop = 200 }")
    place = "(element) => [element.scrollTop, Math.round(element.getBoundingClientRect().top)]"
    before = table.evaluate(place)
    site.core.patch_node("b20", {"spec": {"unschedulable": True}})
    expect(page.locator("#node-b20")).to_contain_text("Cordoned")
    expect(table).to_be_focused()
    assert table.evaluate(place) == before
    assert before[0] == 200
    assert page.evaluate("scrollY") > 0


def test_npu_faults_show_and_text_from_the_cluster_stays_text(site, ui, visit):
    page = visit(ui.url)
    site.cluster.apply(devices.device_info("a2", [3]), namespace="kube-system")
    add_gang(site, "odd", [""], networkTopology={"mode": "hard", "highestTierName": MARKUP})
    expect(page.locator("#faults")).to_contain_text("a2: NPU 3 failed")
    expect(mark(page, "a2")).to_have_class("node free faulty")
    for _ in ("as an update", "as a whole page"):
        expect(page.locator("#findings")).to_contain_text(MARKUP)
        expect(page.locator("#live img")).to_have_count(0)
        page.reload()
    site.kubectl("delete", "configmap", "-nkube-system", "mindx-dl-deviceinfo-a2")
    remove_workloads(site)


def test_it_follows_the_tiers_and_shows_partitions(site, ui, visit):
    def put(rack, *nodes):
        site.kubectl("label", "nodes", *nodes, "--overwrite", f"example.com/rack={rack}")

    def restart_controller(tiers):
        assert site.controller.stop() == 0
        site.controller = site.start("controller", *CONTROLLER, f"--tier-labels={tiers}")

    page = visit(ui.url)
    put("r1", "a1", "a2", "a3")
    restart_controller("rack=example.com/rack")
    expect(page.locator("#tier-hn-t2-r1 .card h3")).to_have_text(["superpod-0"])
    expect(page.locator("#cards > .card .pill")).to_have_attribute("title", re.compile("LabelMiss"))

    page.get_by_role("link", name="superpod-1").focus()
    put("r1", "-lunifiedbus.com/superpod=1")
    expect(page.locator("#tier-hn-t2-r1 .card h3")).to_have_text(["superpod-0", "superpod-1"])
    expect(page.locator(":focus")).to_have_text("superpod-1")
    policy = {"name": "w", "subGroupSize": 1, "matchLabelKeys": ["part"]}
    add_gang(site, "wide", ["a1", "b1"], networkTopology=None, subGroupPolicy=[policy])
    for number in "01":
        site.kubectl("label", "pod", f"wide-{number}", "-ndefault", f"part={number}")
    expect(page.locator(".partitions li")).to_have_text(
        ["w-0 1 pod in superpod-0", "w-1 1 pod in superpod-1"]
    )
    expect(page.locator("#running")).to_contain_text("all in rack r1")

    put("r2", "a1", "a2", "a3")
    expect(page.locator(".tier-name a")).to_have_text(["rack r1", "rack r2"])
    wait_for(lambda: page.evaluate(_AS_IF_RELOADED))
    page.set_viewport_size({"width": 500, "height": 600})
    for key, reached in [("ArrowDown", "superpod-0"), ("Shift+Tab", "rack r2")]:
        page.keyboard.press(key)
        expect(page.locator(":focus")).to_have_text(reached)
    page.keyboard.press("Enter")
    expect(page.locator(".card h3")).to_have_text(["superpod-0"])

    restart_controller("none")
    page.keyboard.press("Escape")
    expect(page.locator("#cards > .card h3")).to_have_text(["superpod-0", "superpod-1"])
    remove_workloads(site)


def test_a_user_with_few_rights_is_told_what_is_hidden_and_when_the_command_ends(site, visit):
    rights = "--verb=list,watch", "--resource=nodes,superpods,matrixmetrics"
    site.kubectl("create", "serviceaccount", "viewer", "-ndefault")
    site.kubectl("create", "clusterrole", "viewer", *rights)
    binding = "--clusterrole=viewer", "--serviceaccount=default:viewer"
    site.kubectl("create", "clusterrolebinding", "viewer", *binding)
    token = site.kubectl("create", "token", "viewer", "-ndefault").strip()
    kubeconfig = site.cluster.write_kubeconfig(site.folder / "viewer", {"token": token})
    site.daemons.append(ui := start_ui(kubeconfig, site.folder / "viewer.log"))
    page = visit(ui.url)
    expect(mark(page, "a1")).to_have_text("?")
    expect(page.locator("#waiting")).to_contain_text("Not known: cannot read")
    expect(page.locator("#count-free")).to_have_count(0)

    assert ui.stop() == 0
    expect(page.get_by_text("Lost superpod ui")).to_be_visible()
    expect(page.locator(".pulse")).to_have_text("Not live", use_inner_text=True)
    site.kubectl("delete", "clusterrolebinding,clusterrole,sa", "viewer", "-ndefault")


@pytest.mark.control_plane
def test_it_says_when_it_has_lost_the_cluster_and_recovers(site, ui, visit):
    page = visit(ui.url)
    site.cluster.apiserver.popen.kill()
    site.cluster.apiserver.stop()
    try:
        expect(page.locator("#outage")).to_contain_text("Lost the cluster")
        expect(page.locator(".pulse")).to_have_text("Not live", use_inner_text=True)
        expect(page.locator(".card")).to_have_count(2)
    finally:
        site.cluster.start_apiserver()
    site.core.patch_node("b21", {"spec": {"unschedulable": True}})
    expect(mark(page, "b21")).to_have_text("/")
    expect(page.locator(".pulse")).to_have_text("Live", use_inner_text=True)
