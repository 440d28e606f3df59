//! Gives each pass over one of a group's ALBs its roster. The ALBs' passes run side by side, and take turns only here.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use albatross_model::{ObjectName, StackId};
use albatross_runtime::blocking;
use albatross_translate::ingress::overflow::{self, History, Placement, Served, Verdicts};
use parking_lot::Mutex;

use super::Stacks;
use super::decide::placement;

/// The groups that may have several ALBs, by name.
#[derive(Default)]
pub(super) struct Groups(Mutex<HashMap<String, Arc<tokio::sync::Mutex<State>>>>);

#[derive(Default)]
struct State {
    history: History,
    /// The numbers of the ALBs whose pass is running.
    busy: BTreeSet<u16>,
    /// A pass that has ended may have changed where the others' members belong.
    needs_review: bool,
}

/// A pass's part in its group's placement.
pub(super) struct Turn {
    state: Arc<tokio::sync::Mutex<State>>,
    placement: Placement,
}

/// What a pass has found out for its group's placement.
#[derive(Default)]
pub(super) struct Results {
    /// Unset if it built nothing.
    pub verdicts: Option<Verdicts>,
    /// Unset if it did not read the record.
    pub served: Option<BTreeMap<ObjectName, Arc<Served>>>,
    pub is_paused: bool,
}

impl Stacks {
    /// Places the stack's group, and reserves the stack's members for its pass. Unset for any other stack.
    pub(super) async fn begin_turn(&self, stack: &StackId) -> Result<Option<Turn>, albatross_aws::Error> {
        let (context, Some((group, number))) = (&self.context, stack.group()) else { return Ok(None) };
        let is_known = number > 1 || self.groups.0.lock().contains_key(group);
        if !is_known && !blocking(|| self.needs_placement(group)) {
            return Ok(None);
        }
        let shared = self.groups.0.lock().entry(group.to_owned()).or_default().clone();
        let mut state = shared.lock().await;
        state.busy.remove(&number);
        state.history.begin(number);
        let placement = self.place(group, &mut state).await?;
        state.history.take(number, &placement);
        state.busy.insert(number);
        let urgent = state.history.urgent(&placement);
        drop(state);
        if placement.is_needed || number > 1 {
            let roster = placement.rosters.get(&number).cloned().unwrap_or_default();
            context.cluster.placements.write().rosters.insert(stack.clone(), roster);
        }
        urgent.into_iter().for_each(|other| self.wake(StackId::of_group(group, other)));
        Ok(Some(Turn { state: shared, placement }))
    }

    fn needs_placement(&self, group: &str) -> bool {
        let (view, inventory) = (self.context.view(), &self.context.inventory);
        placement::has_further_alb(group, inventory) || overflow::is_on(group, view.objects, view.settings)
    }

    /// The last pass to end wakes the ALBs that are out of date.
    pub(super) async fn end_turn(&self, stack: &StackId, turn: Turn, results: Results) {
        let Results { verdicts, served, is_paused } = results;
        let Some((group, number)) = stack.group() else { return };
        self.context.cluster.placements.write().rosters.remove(stack);
        let mut state = turn.state.lock().await;
        verdicts.into_iter().for_each(|verdicts| state.history.report(number, verdicts));
        served.into_iter().for_each(|served| state.history.remember(number, served));
        if is_paused {
            state.history.report_pause(number);
        }
        state.busy.remove(&number);
        state.needs_review |= state.history.is_unsettled(&turn.placement);
        if !state.busy.is_empty() {
            return;
        }
        let placement = match state.needs_review {
            // After a failure, the next pass of any of the group's ALBs does it.
            true => match self.place(group, &mut state).await {
                Ok(placement) => placement,
                Err(_) => return,
            },
            false => turn.placement,
        };
        state.needs_review = false;
        let outdated = state.history.newly_outdated(&placement);
        let mut groups = self.groups.0.lock();
        // Another pass may be waiting for the lock, and then holds a third reference.
        if outdated.is_empty() && placement.rosters.is_empty() && Arc::strong_count(&turn.state) == 2 {
            groups.remove(group);
        }
        outdated.into_iter().for_each(|other| self.wake(StackId::of_group(group, other)));
    }

    async fn place(&self, group: &str, state: &mut State) -> Result<Placement, albatross_aws::Error> {
        let (context, watches) = (&self.context, Some(self.deployer.binding_controller.watches()));
        let live = placement::observe(group, &context.inventory, &state.busy).await?;
        let placed = placement::place(
            (group, &live),
            context.view(),
            (&context.inventory, watches),
            &mut state.history,
        )
        .await;
        let seats = placed.rosters.values().flat_map(|roster| &roster.seats);
        let albs: HashMap<_, _> = seats.filter_map(|(name, seat)| Some((name.clone(), seat.alb?))).collect();
        let all = &mut context.cluster.placements.write().albs;
        _ = if albs.is_empty() { all.remove(group) } else { all.insert(group.to_owned(), albs) };
        Ok(placed)
    }
}
