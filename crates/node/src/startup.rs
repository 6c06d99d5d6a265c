//! Starting safely: what must be checked, and logged, before a node lets time pass in its state.
//!
//! The first entry that a node logs carries the present time, and applying it deletes whatever has
//! expired by then. So the checks run on the recovered state, before any entry is written. New
//! settings are then logged at the time of the previous entry, so that the old ones delete nothing.

use hotlist_engine::{Command, Settings, State};
use hotlist_model::{Code, Duration, Limits, Result, Timestamp, limits};
use hotlist_store::Store;

use crate::log::{self, Recovered};
use crate::{Options, settings};

/// A clock that is further than this past the newest entry is more likely wrong than not.
const DOWNTIME_MAX: Duration = Duration::days(30);

/// Says what a node that started with `options` would refuse. It changes nothing, and a server may be
/// using the store meanwhile.
pub async fn check_start(options: &Options) -> Result<()> {
    let Some(store) = Store::open_read_only(&options.location).await? else { return Ok(()) };
    let checked = async { checked_settings(&mut log::recover(&store).await?, options).map(drop) }.await;
    store.close().await;
    checked
}

/// Recovers the state, and logs the settings of `options` unless they are in force already. No node
/// logs them again later, so the settings of the node that started last apply to the whole cluster.
pub async fn recover_and_configure(store: &Store, options: &Options) -> Result<Recovered> {
    let mut recovered = log::recover(store).await?;
    let new = checked_settings(&mut recovered, options)?;
    recovered.withdraw_damaged_checkpoints().await;
    let old = recovered.state.catalog().settings().clone();
    if new == old {
        return Ok(recovered);
    }
    log::append_without_time(store, Command::Configure(new.clone().into())).await?;
    settings::log_changes(&old, &new);
    recovered.replay().await
}

/// The settings that the node would run with, unless they are invalid or would lose something.
fn checked_settings(recovered: &mut Recovered, options: &Options) -> Result<Settings> {
    let (state, now) = (&mut recovered.state, recovered.database_time.unwrap_or_else(|| options.clock.now()));
    let settings = if options.keep_settings {
        Settings { has_keys: options.settings.has_keys, ..state.catalog().settings().clone() }
    } else {
        check_limits(state, &options.settings, &options.limits)?;
        options.settings.clone()
    };
    let risks = risks(state, &settings, now);
    if options.force {
        risks.iter().for_each(|risk| tracing::warn!("going ahead, as --force was given: {risk}"));
    } else if !risks.is_empty() {
        let risks = risks.join(" ");
        return Err(Code::Conflict.error(format_args!(
            "{risks} Nothing was changed. If this is what you want, start `hotlist serve` once with --force"
        )));
    }
    Ok(settings)
}

fn check_limits(state: &State, settings: &Settings, limits: &Limits) -> Result<()> {
    let catalog = state.catalog().configured(settings)?;
    limits::check("kinds", catalog.kinds().iter().len(), limits.kinds)?;
    limits::check("boards in the configuration", settings.boards.len(), limits.boards)?;
    settings.boards.iter().try_for_each(|(name, spec)| catalog.compile(name, spec, limits).map(drop))
}

/// What running with `new` at `now` would delete or expose, in sentences.
fn risks(state: &mut State, new: &Settings, now: Timestamp) -> Vec<String> {
    let (old, logged_at) = (state.catalog().settings().clone(), state.stamp().time());
    let mut risks = Vec::new();
    if let Some(retention) = new.retention {
        let expiring = state.items_expiring(new, now.max(logged_at));
        let loss = format!("would delete {} of the {} items", expiring.deleted, expiring.items);
        if old.retention.is_none_or(|old| retention < old) && expiring.deleted * 10 > expiring.items {
            let before = old.retention.map_or("not set".into(), |old| old.to_string());
            let unit = if retention.to_string().ends_with('m') { " (minutes, not months)" } else { "" };
            risks.push(format!("`retention` was {before} and is now {retention}{unit}, which {loss}."));
        }
        if expiring.deleted > 0 && now - logged_at > DOWNTIME_MAX {
            let days = (now - logged_at).0 / Duration::days(1).0;
            risks.push(format!(
                "The clock says {now}, which is {days} days past the newest log entry, and a `retention` of \
                 {retention} {loss}. Check the clock."
            ));
        }
    }
    if old.has_keys && !new.has_keys {
        risks.push(
            "This data was last served with keys, and now there are none, so a proxy on this machine would make \
             it public. Give --config a file with a [keys.NAME] table."
                .into(),
        );
    }
    risks
}
