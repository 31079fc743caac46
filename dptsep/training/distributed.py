"""Starting one process per device, or joining those that torchrun or Slurm started."""

import logging
import os

import torch
from lightning.fabric import Fabric
from lightning.fabric.plugins import environments

from dptsep.errors import DptsepError


def select_environment(devices: int, nodes: int) -> environments.ClusterEnvironment:
    if environments.TorchElasticEnvironment.detect():
        return environments.TorchElasticEnvironment()
    # An sbatch script has Slurm's variables too, but only `srun` starts a step with a task per device.
    task_count = int(os.environ.get("SLURM_NTASKS", 1))
    is_batch_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
    if task_count == 1 or is_batch_script:
        if nodes > 1 and "NODE_RANK" not in os.environ:
            raise DptsepError(f"--num-nodes {nodes} needs srun or torchrun, with one task per device")
        return environments.LightningEnvironment()
    if task_count != devices * nodes:
        raise DptsepError(
            f"Slurm started {task_count} tasks, but --devices x --num-nodes is {devices * nodes}"
        )
    return environments.SLURMEnvironment(auto_requeue=False)


def launch(device: torch.device, devices: int, nodes: int) -> Fabric:
    """`devices` per node, counted from `device`."""
    first = device.index or 0
    if device.type == "cuda" and first + devices > torch.cuda.device_count():
        raise DptsepError(f"--devices is {devices}, but there are {torch.cuda.device_count() - first} GPUs")
    if "DPTSEP_DEBUG" not in os.environ:
        logging.getLogger("lightning.fabric").setLevel(logging.ERROR)
    fabric = Fabric(
        accelerator=device.type,
        devices=list(range(first, first + devices)) if device.type == "cuda" else devices,
        num_nodes=nodes,
        strategy="ddp" if devices * nodes > 1 else "auto",
        plugins=[select_environment(devices, nodes)],
    )
    fabric.launch()
    return fabric
