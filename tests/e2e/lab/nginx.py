"""A real nginx on a test host."""

import subprocess

from .peers import connects
from .wait import wait_for


def start_nginx(lab, link, directives):
    """Runs one process on the link's server, with these in `http`. Port 80 answers with 200."""
    folder = lab.folder / f"{link.server.name}-nginx"
    folder.mkdir()
    paths = "".join(f"{kind}_temp_path {folder}/{kind};"
                    for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    main = folder / "nginx.conf"
    main.write_text(f"daemon off; master_process off; pid {folder}/nginx.pid; events {{}} "
                    f"http {{ {paths} access_log off; {directives} "
                    "server { listen 80; listen [::]:80; return 200; } }")
    nginx = lab.enter_context(subprocess.Popen(
        link.server.command("nginx", "-e", "stderr", "-c", main)))
    lab.callback(nginx.terminate)
    wait_for(lambda: connects(link.client, (link.server_ip[6], 80)), "nginx to listen")
