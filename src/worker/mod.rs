//! The background workers: one launcher, and a short-lived worker in each database that has something to do.

mod database;
mod launcher;

use crate::pg::worker::export_worker;

export_worker!(am_launcher => |_| launcher::run());
export_worker!(am_worker => |argument: u64| database::run(argument as u32, argument >> 32 != 0));

fn argument(database: u32, reap: bool) -> u64 {
    u64::from(database) | u64::from(reap) << 32
}
