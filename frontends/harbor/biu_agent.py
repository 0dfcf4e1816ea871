"""Lets Harbor run biu on a task, and collect its trajectory and its cost."""

import json
import shlex
import shutil
from typing import Any

from harbor.agents.capabilities import AgentCapabilities  # type: ignore[import-not-found]
from harbor.agents.installed.base import BaseInstalledAgent  # type: ignore[import-not-found]
from harbor.environments.base import BaseEnvironment  # type: ignore[import-not-found]
from harbor.models.agent.context import AgentContext  # type: ignore[import-not-found]

INSTALLED = "/usr/local/bin/biu"
# Harbor brings this folder back from the container.
LOGS = "/logs/agent"


class Biu(BaseInstalledAgent):  # type: ignore[misc]  # Harbor ships no types.
    """Takes `binary`, the biu to put into the container, and `flags` for it, by `--ak`."""

    capabilities = AgentCapabilities(atif=True)

    def __init__(self, *args: Any, binary: str = "biu", flags: str = "", **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        found = shutil.which(binary)
        if found is None:
            raise ValueError(f"there is no program {binary}. Name it with --ak binary=<path>")
        self.binary = found
        self.flags = shlex.split(flags)

    @staticmethod
    def name() -> str:
        return "biu"

    def get_version_command(self) -> str:
        return f"{INSTALLED} version --short"

    async def install(self, environment: BaseEnvironment) -> None:
        await environment.upload_file(self.binary, INSTALLED)
        await self.exec_as_root(environment, f"chmod 755 {INSTALLED}")

    async def run(
        self, instruction: str, environment: BaseEnvironment, context: AgentContext
    ) -> None:
        # The container is the sandbox, and nobody is there to answer a prompt.
        words = [INSTALLED, "--permission-mode=bypass", "--output-format=json", *self.flags]
        if self.model_name:
            # Harbor puts the vendor before the model. biu knows the vendor by its key.
            words.append("--model=" + self.model_name.split("/", 1)[-1])
        words.append("--prompt=" + self.render_instruction(instruction))
        # A run that has reached its budget has still done work for the verifier to judge.
        command = f"{shlex.join(words)} > {LOGS}/result.json < /dev/null || test $? = 4"
        try:
            await self.exec_as_agent(environment, command)
        finally:
            export = f"/export {LOGS}/trajectory.json --format atif"
            await environment.exec(shlex.join([INSTALLED, "--continue", "--prompt", export]))

    def populate_context_post_run(self, context: AgentContext) -> None:
        trajectory = self.logs_dir / "trajectory.json"
        if not trajectory.exists():
            return
        totals = json.loads(trajectory.read_text(encoding="utf-8"))["final_metrics"]
        context.n_input_tokens = totals["total_prompt_tokens"]
        context.n_cache_tokens = totals["total_cached_tokens"]
        context.n_output_tokens = totals["total_completion_tokens"]
        context.cost_usd = totals.get("total_cost_usd")
