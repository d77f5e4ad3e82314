"""The ServerApp that every engine runs. Its run config is `scenario`, `out` and `resume`."""

from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from airfed.common.scenario import load_scenario
from airfed.common.threads import one_thread
from airfed.server.run_folder import RunFolder
from airfed.server.training import Training

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    source, out = str(context.run_config["scenario"]), str(context.run_config["out"])
    scenario = load_scenario(source)
    training = Training(scenario)
    folder = RunFolder(Path(out)) if out else RunFolder.fresh(Path(source).stem)
    with folder.claim(scenario, resume=bool(context.run_config["resume"])), one_thread():
        if not folder.finished:
            training.run(grid, folder)
