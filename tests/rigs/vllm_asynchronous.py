"""The `vllm` command with asynchronous scheduling, which is the default on a GPU and is turned off on a CPU."""

from vllm.entrypoints.cli.main import main
from vllm.platforms.cpu import CpuPlatform

adapt_to_a_cpu = CpuPlatform.check_and_update_config


def adapt_all_but_the_scheduling(config):
    adapt_to_a_cpu(config)
    config.scheduler_config.async_scheduling = True


CpuPlatform.check_and_update_config = staticmethod(adapt_all_but_the_scheduling)

if __name__ == "__main__":
    main()
