//! hotlist inside a Rust program, with no server: `cargo run -p hotlist-node --example embed`.

use hotlist_model::{Change, Event, Id, ItemPatch, Kind};
use hotlist_node::{BoardSpec, ListQuery, Location, Node, Options};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let mut options = Options::new(Location::Directory(directory.path().into()));
    options.settings.boards.insert("talked".into(), BoardSpec::formula("like + 3 * comment[24h]"));
    let node = Node::open(options).await?;

    let post =
        |id: u64, title: &str| ItemPatch { title: Change::Set(title.into()), ..ItemPatch::new(id.into()) };
    node.items(vec![post(1, "Which hops for a first brew?"), post(2, "My stout will not ferment")], None)
        .await?;

    let like = Event { actor: Some(Id::new("u7")?), ..Event::new(Id::Int(1), Kind::LIKE) };
    node.events([like, like, Event::new(Id::Int(2), Kind::COMMENT)].into_iter().collect(), None).await?;

    let list = node.list("talked", ListQuery { fresh: true, ..ListQuery::default() }).await?;
    for row in &list.page.items {
        println!("{}. {} ({})", row.rank, row.item.title.as_deref().unwrap_or_default(), row.score);
    }
    node.close().await;
    Ok(())
}
