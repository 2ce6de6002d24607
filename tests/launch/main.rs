//! Starting and ending jobs, with real sshd, Open MPI, MPICH and Slurm on clusters that the tests make.

mod amudprun;
mod cluster;
mod cray;
mod cut_link;
mod endings;
mod info;
mod job_control;
mod managers;
mod own_spawners;
mod placement;
mod pmi_server;
mod processes;
mod programs;
mod random_kills;
mod scale;
mod selftest;
mod slurm;
mod stragglers;
mod tcp;
