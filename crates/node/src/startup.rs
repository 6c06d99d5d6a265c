//! Starting safely: what must be checked, and logged, before a node lets time pass in its state.
//!
//! The first entry that a node logs carries the present time, and applying it deletes whatever has
//! expired by then. So the checks run on the recovered state, before any entry is written. New
//! settings are then logged at the time of the previous entry, so that the old ones delete nothing.

use hotlist_engine::{Command, Expiring, Settings, State};
use hotlist_model::{Code, Duration, Limits, Result, Timestamp, limits};
use hotlist_store::Store;

use crate::options::Options;
use crate::replica::{Recovered, recover};
use crate::upgrade::Upgrade;
use crate::{log, settings};

/// A clock that is further than this past the newest entry is more likely wrong than not.
const DOWNTIME_MAX: Duration = Duration::days(30);

/// Says what a node that started with `options` would refuse. It changes nothing, and a server may be
/// using the store meanwhile.
pub async fn check_start(options: &Options) -> Result<()> {
    let Some(store) = Store::open_read_only(&options.location).await? else { return Ok(()) };
    let check = async {
        let (mut state, database_time) = match Upgrade::prepare(&store).await? {
            Some(upgrade) => (upgrade.state, upgrade.database_time),
            None => recover(&store).await.map(|recovered| (recovered.state, recovered.database_time))?,
        };
        checked_settings(&mut state, database_time, options).map(drop)
    };
    let checked = check.await;
    store.close().await;
    checked
}

/// Upgrades the store if need be, recovers the state, and logs the settings of `options` unless they are in force already. No node
/// logs them again later, so the settings of the node that started last apply to the whole cluster.
pub async fn recover_and_configure(store: &Store, options: &Options) -> Result<Recovered> {
    // An upgrade is tried again if an old node wrote to the log meanwhile, or another node upgraded it first.
    let mut upgraded = false;
    while let Some(mut upgrade) = Upgrade::prepare(store).await? {
        checked_settings(&mut upgrade.state, upgrade.database_time, options)?;
        upgraded = Box::pin(upgrade.commit(store)).await?;
    }
    let mut recovered = recover(store).await?;
    if upgraded {
        // Until there is a second checkpoint, there is none to fall back on.
        recovered.log_size.make_due();
    }
    let new = checked_settings(&mut recovered.state, recovered.database_time, options)?;
    recovered.withdraw_damaged_checkpoints().await;
    let old = recovered.state.sequencer.catalog().settings().clone();
    if new == old {
        return Ok(recovered);
    }
    log::append_without_time(store, Command::Configure(new.clone().into())).await?;
    settings::log_changes(&old, &new);
    recovered.replay().await
}

/// The settings that the node would run with, unless they are invalid or would lose something.
fn checked_settings(
    state: &mut State,
    database_time: Option<Timestamp>,
    options: &Options,
) -> Result<Settings> {
    let now = database_time.unwrap_or_else(|| options.clock.now());
    let settings = if options.keep_settings {
        Settings { has_keys: options.settings.has_keys, ..state.sequencer.catalog().settings().clone() }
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
    let catalog = state.sequencer.catalog().configured(settings)?;
    limits::check("kinds", catalog.kinds().iter().len(), limits.kinds)?;
    limits::check("boards in the configuration", settings.boards.len(), limits.boards)?;
    settings.boards.iter().try_for_each(|(name, spec)| catalog.compile(name, spec, limits).map(drop))
}

/// What running with `new` at `now` would delete or expose, in sentences.
fn risks(state: &mut State, new: &Settings, now: Timestamp) -> Vec<String> {
    let (old, logged_at) = (state.sequencer.catalog().settings().clone(), state.sequencer.stamp().time());
    let mut risks = Vec::new();
    let drops_auto_create = old.auto_create && !new.auto_create;
    let shortens_retention = new.retention.is_some_and(|new| old.retention.is_none_or(|old| new < old));
    let is_clock_far_ahead = new.retention.is_some() && now - logged_at > DOWNTIME_MAX;
    // Counting goes through every item, which an ordinary start is spared.
    let expiring = if shortens_retention || is_clock_far_ahead || drops_auto_create {
        state.items_expiring(new, now.max(logged_at))
    } else {
        Expiring::default()
    };
    let loss = format!("would delete {} of the {} items", expiring.deleted, expiring.items);
    let is_large_loss = expiring.deleted * 10 > expiring.items;
    if let Some(retention) = new.retention {
        if shortens_retention && expiring.deleted > 0 {
            let before = old.retention.map_or("not set".into(), |old| old.to_string());
            let unit = if retention.to_string().ends_with('m') { " (minutes, not months)" } else { "" };
            let risk = format!("`retention` was {before} and is now {retention}{unit}, which {loss}.");
            if is_large_loss { risks.push(risk) } else { tracing::warn!("{risk}") }
        }
        if is_clock_far_ahead && expiring.deleted > 0 {
            let days = (now - logged_at).0 / Duration::days(1).0;
            risks.push(format!(
                "The clock says {now}, which is {days} days past the newest log entry, and a `retention` of \
                 {retention} {loss}. Check the clock."
            ));
        }
    }
    if drops_auto_create && is_large_loss {
        risks.push(format!(
            "`auto_create` is now off, so ids that were never sent are kept only while they have recent events. \
             That {loss}."
        ));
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
