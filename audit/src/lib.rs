//! Finds the memories behind an agent's harmful answer, by choosing which sets of memories to replay the agent on.
//!
//! The search keeps no state. Each call of [`investigate`] runs from the start on the results recorded so far, up to
//! the first question that they leave open, and asks for the trials that will answer it. So an audit can be
//! interrupted at any point, and a late result can overturn an earlier step.

mod contradiction;
mod culprit;
mod findings;
mod group;
mod investigation;
mod marks;
mod resemblance;
mod store;
mod trials;

pub use contradiction::contradicted;
pub use findings::{Finding, Reason};
pub use investigation::{Conclusion, Status, Step, investigate};
pub use marks::READ_AT_EACH_END;
pub use store::{Edge, Group, Id, Incident, MAX_SEARCH, Origin, Quarantined, Store, Tie, Trial};
pub use trials::Planned;
