"""Starts the installed sandbox as a new user would, and checks its cluster and its page.

Usage: python try_sandbox.py, in an empty folder, with the installed commands on the PATH
"""

import os
import re
import signal
import subprocess
import sys
import urllib.request
from urllib.parse import urljoin


def main():
    unset = ("KUBEBUILDER_ASSETS", "VOLCANO_BIN", "PYTHONPATH")
    environment = {key: value for key, value in os.environ.items() if key not in unset}
    command = ["superpod-sim", "up", "--dir=sandbox"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as up:
        try:
            banner = ""
            while "Ctrl-C" not in banner:
                banner += up.stdout.readline() or sys.exit("the sandbox did not start")
            print(banner.splitlines()[0])
            # These are the two exports and the three things to try.
            script = "\n".join(
                re.findall(r"^  ((?:export|kubectl|superpod).*)", banner, re.MULTILINE)
            )
            subprocess.run(["sh", "-euc", script], env=environment, check=True)
            browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            address = re.search(r"Page +(\S+)", banner)[1]
            page = browser.open(address).read().decode()
            files = re.findall(r'<(?:script|link)\b[^>]* (?:src|href)="(?!data:)([^"]+)"', page)
            if not (files and all(browser.open(urljoin(address, file)).read() for file in files)):
                sys.exit(f"the page lacks its scripts or styles:\n{page}")
        finally:
            up.send_signal(signal.SIGTERM)
    sys.exit(up.returncode)


if __name__ == "__main__":
    main()
