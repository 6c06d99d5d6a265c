//! The replica's periodic work, none of which changes what can be read.

use hotlist_model::Duration;

use super::{Definitions, Replica};
use crate::memory::StatePart;
use crate::offload::in_background;

const PERIOD: Duration = Duration(500);

/// Reports the sizes of the state and of the process to the memory budget.
pub async fn measure(replica: Replica) {
    let shared = &replica.0;
    loop {
        shared.memory.measure_process(shared.time.now());
        shared.memory.report(StatePart::Sequencer, replica.sequencer(|sequencer| sequencer.memory().total()));
        // Events wait to be counted until later entries come, so an idle node has to ask for it.
        let is_idle = replica.sequencer(|sequencer| shared.time.now() - sequencer.stamp().time() > PERIOD);
        shared.items.send(move |thread| {
            if is_idle {
                thread.items.catch_up();
            }
            thread.report_size();
        });
        tokio::time::sleep(PERIOD.into()).await;
    }
}

/// Merges the layers of the blocklists on another thread, so that a look-up has few to probe.
pub async fn merge_blocklists(replica: Replica) {
    let shared = &replica.0;
    loop {
        while let Some(merge) = replica.sequencer(|sequencer| sequencer.next_merge())
            && let Ok(_reservation) = shared.memory.reserve(merge.bytes()).await
        {
            let merged = in_background(|| merge.run()).await;
            let sequencer = &mut shared.sequenced.lock().sequencer;
            sequencer.install(merged);
            shared.definitions.store(Definitions::of(sequencer));
        }
        tokio::time::sleep(PERIOD.into()).await;
    }
}
