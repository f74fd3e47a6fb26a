//! Opening the index for a reader.

use super::segments::{self, Listing};
use super::store::Reader;
use super::{Audience, build, or_raise_damage, rows};
use crate::pg::snapshot::Snapshot;
use crate::pg::table::Table;
use crate::tenant::Tenant;
use agent_memory_search::segment::Segment;

/// The audiences' segments. One that the worker has yet to rebuild in the current format is indexed for this call
/// alone, in the reader's memory, which is slow but right.
pub fn open(
    tenant: &Tenant,
    audiences: &[Audience],
    reader: &mut Reader,
    snapshot: &Snapshot,
) -> Vec<Segment> {
    let (table, mut all) = (Table::read(c"index_segment"), Vec::new());
    let mut listing = Listing::new(&table, snapshot);
    for audience in audiences {
        let (first, mut is_current) = (all.len(), true);
        listing.each(audience, |row| {
            is_current &= segments::is_current(row);
            all.extend(is_current.then(|| or_raise_damage(segments::open(row))));
        });
        if !is_current {
            all.truncate(first);
            build::segments(tenant, audience, rows::members(audience, snapshot), snapshot, false, |built| {
                let id = reader.keep_in_memory(built.blocks);
                all.push(or_raise_damage(Segment::open(id, &built.header, None)));
            });
        }
        all[first..].iter_mut().for_each(|segment| segment.shared = audience.owner().is_none());
    }
    all
}
