//! The papers' data sets, fetched from their publishers. None may be shipped with the program.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use reflectrec_llm::{Progress, Unit};

use crate::args::{DataArgs, DataCommand};

const GROUPLENS: &str = "https://files.grouplens.org/datasets";
const MCAULEY: &str = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_v2";
const MOVIELENS_TERMS: &str = "GroupLens' terms: for research, with credit (Harper and Konstan, 2015); no commercial use \
                               without their permission. The archive's README has the full terms.";
const AMAZON_TERMS: &str = "No licence is stated. The McAuley lab publishes it for research, and asks for credit \
                            (Ni, Li and McAuley, 2019).";

pub struct Source {
    pub name: &'static str,
    about: &'static str,
    terms: &'static str,
    publisher: &'static str,
    /// The events, then the items if they come apart.
    files: &'static [&'static str],
}

pub const SOURCES: [Source; 6] = [
    Source {
        name: "hetrec",
        about: "HetRec 2011 MovieLens: Re2LLM's Movie",
        terms: "GroupLens' terms: non-commercial use, with credit (Cantador, Brusilovsky and Kuflik, 2011).",
        publisher: GROUPLENS,
        files: &["hetrec2011/hetrec2011-movielens-2k-v2.zip"],
    },
    Source {
        name: "amazon-video-games",
        about: "Amazon reviews 2018, 5-core: Re2LLM's Game",
        terms: AMAZON_TERMS,
        publisher: MCAULEY,
        files: &["categoryFilesSmall/Video_Games_5.json.gz", "metaFiles2/meta_Video_Games.json.gz"],
    },
    Source {
        name: "amazon-cds",
        about: "Amazon reviews 2018, 5-core: what SRLF's CDs are drawn from",
        terms: AMAZON_TERMS,
        publisher: MCAULEY,
        files: &["categoryFilesSmall/CDs_and_Vinyl_5.json.gz", "metaFiles2/meta_CDs_and_Vinyl.json.gz"],
    },
    Source {
        name: "ml-100k",
        about: "MovieLens 100K; SRLF does not say which MovieLens it used",
        terms: MOVIELENS_TERMS,
        publisher: GROUPLENS,
        files: &["movielens/ml-100k.zip"],
    },
    Source {
        name: "ml-1m",
        about: "MovieLens 1M",
        terms: MOVIELENS_TERMS,
        publisher: GROUPLENS,
        files: &["movielens/ml-1m.zip"],
    },
    Source {
        name: "ml-latest-small",
        about: "MovieLens latest, small",
        terms: MOVIELENS_TERMS,
        publisher: GROUPLENS,
        files: &["movielens/ml-latest-small.zip"],
    },
];

pub fn run(args: &DataArgs, progress: &dyn Progress, out: &mut impl Write) -> Result<()> {
    let DataCommand::Get { name, out: folder, mirror } = &args.command else {
        for Source { name, about, terms, .. } in &SOURCES {
            writeln!(out, "{name:<20}{about}\n{:<20}{terms}", "")?;
        }
        return Ok(());
    };
    let paths = fetch(name, folder, mirror.as_deref(), progress, out)?;
    let paths = Vec::from_iter(paths.iter().map(|path| path.display().to_string()));
    Ok(writeln!(out, "Train with: reflectrec train {} --out model", paths.join(" --items "))?)
}

/// Prints the licence, and downloads the files that the folder lacks. The events' comes first.
pub fn fetch(
    name: &str,
    folder: &Path,
    mirror: Option<&str>,
    progress: &dyn Progress,
    out: &mut impl Write,
) -> Result<Vec<PathBuf>> {
    let source = SOURCES.iter().find(|source| source.name == name).context("there is no such data set")?;
    writeln!(out, "{}\nLicence: {}", source.about, source.terms)?;
    out.flush()?;
    std::fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let get = |file: &&str| {
        let url = format!("{}/{file}", mirror.unwrap_or(source.publisher).trim_end_matches('/'));
        let path = folder.join(file.rsplit('/').next().unwrap_or(file));
        if !path.exists() {
            download(&url, &path, progress).with_context(|| format!("cannot download {url}"))?;
        }
        Ok(path)
    };
    source.files.iter().map(get).collect()
}

/// The file gets its name only once it is whole.
fn download(url: &str, path: &Path, progress: &dyn Progress) -> Result<()> {
    let client = reqwest::blocking::Client::builder().timeout(Duration::from_secs(120)).build()?;
    let mut response = client.get(url).send()?.error_for_status()?;
    progress.begin(
        &format!("Downloading {}", path.display()),
        response.content_length().unwrap_or_default(),
        Unit::Bytes,
    );
    let mut draft = tempfile::Builder::new()
        .make_in(path.parent().unwrap_or(path), |path| std::fs::File::create_new(path))?;
    let (mut piece, mut done) = (Vec::new(), 0);
    while response.by_ref().take(1 << 20).read_to_end(&mut piece)? > 0 {
        ensure!(
            done > 0 || piece.starts_with(b"PK") || piece.starts_with(&[0x1f, 0x8b]),
            "the server sent a page in place of the archive"
        );
        draft.write_all(&piece)?;
        done += std::mem::take(&mut piece).len() as u64;
        progress.reach(done);
    }
    ensure!(done > 0, "the server sent nothing");
    draft.as_file().sync_all()?;
    draft.persist(path)?;
    Ok(())
}
