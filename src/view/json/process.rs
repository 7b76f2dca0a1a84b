//! An entry of `processes`.

use super::{address, members};
use crate::snapshot::Snapshot;
use crate::snapshot::client::{Attribution, Client, Engine, VramSource};
use crate::snapshot::gpu::Source;

use crate::snapshot::process::{LoadSource, Part, Process, Rocm, RocmLink};
use crate::snapshot::process_figures::{PROCESS_FIGURES, ProcessRow};
use crate::wire::json_writer::{ToJson, Writer, each};

pub fn write(out: &mut Writer, snapshot: &Snapshot, process: &Process) {
    let parts = || process.parts.iter();

    let part_entries = each(parts(), |out, part| write_part(out, snapshot, part));
    let clients = parts().flat_map(|part| &part.clients);

    let client_entries = each(clients, |out, client| write_client(out, snapshot, client));
    let rocm_parts = parts().filter_map(|part| Some((part, part.rocm.as_ref()?)));
    let rocm_entries = each(rocm_parts, |out, (part, rocm)| {
        write_rocm(out, snapshot, part, rocm)
    });

    let row = ProcessRow::of(snapshot, process, &process.parts);
    out.object_with(|out| {
        for figure in PROCESS_FIGURES {
            if let Some(key) = figure.json_key {
                out.field(key, &(figure.get)(&row));
            }
        }
        out.fields(&[
            ("parts", &part_entries),
            ("client_details", &client_entries),
            ("compute_details", &rocm_entries),
        ]);
    });
}

fn write_part(out: &mut Writer, snapshot: &Snapshot, part: &Part) {
    let source = if part.source != Source::Kernel {
        part.source.name()
    } else if !part.clients.is_empty() {
        "fdinfo"
    } else if part.rocm.is_some() {
        "kfd"
    } else {
        "descriptor"
    };
    let loads = part.engine_percent.as_ref();
    out.object(&[
        ("gpu", &address(snapshot, part.gpu)),
        ("source", &source),
        ("in_vram", &part.in_vram),
        ("in_vram_known", &part.in_vram_known),
        ("in_vram_estimated", &part.is_estimated()),
        ("graphics_estimated", &part.graphics_estimated),
        ("in_system_memory", &part.in_system_memory()),
        ("evicted", &part.evicted().unwrap_or_default()),
        ("evicted_known", &part.evicted_known()),
        ("compute_in_vram", &part.compute_in_vram),
        ("compute_evicted", &part.compute_evicted()),
        ("rocm_allocated", &part.rocm_allocated()),
        ("clients", &part.clients.len()),
        ("gpu_percent", &part.gpu_percent()),
        (
            "gpu_percent_source",
            &part.load_source().map(LoadSource::name),
        ),
        ("mig_instance", &part.mig_instance),
        ("engines", &loads.map(|loads| members(loads.iter()))),
    ]);
}

fn write_client(out: &mut Writer, snapshot: &Snapshot, client: &Client) {
    let source = match client.source {
        VramSource::Resident => "resident",
        VramSource::RequestedMinusEvicted => "requested-minus-evicted",
        VramSource::Unavailable => "unavailable",
    };
    let attribution = match client.attribution {
        Attribution::Kernel => "kernel",
        Attribution::SoleHolder => "sole-holder",
        Attribution::System => "system",
        Attribution::Oldest => "heuristic",
    };
    let regions = each(client.regions.iter(), |out, region| {
        out.object(&[
            ("name", &region.name),
            ("total", &region.total),
            ("resident", &region.resident),
            ("shared", &region.shared),
        ]);
    });
    let capacities = by_engine(client, |engine| engine.capacity.map(u64::from));
    out.object(&[
        ("client_id", &client.id.to_string()),
        ("client_name", &client.name),
        ("gpu", &address(snapshot, client.gpu)),
        ("pasid", &client.pasid),
        ("requested", &client.requested),
        ("evicted", &client.evicted),
        ("resident_reported", &client.resident_reported),
        ("in_vram", &client.in_vram),
        ("in_vram_source", &source),
        ("in_vram_capped", &client.capped),
        ("in_system_memory", &client.in_system_memory),
        ("holders", &client.holders),
        ("owner", &client.owner),
        ("attribution", &attribution),
        ("regions", &regions),
        ("engine_ns", &by_engine(client, |engine| engine.busy_ns)),
        (
            "engine_cycles",
            &by_engine(client, |engine| engine.busy_cycles),
        ),
        ("engine_capacity", &capacities),
    ]);
}

/// An object with a member for each engine that has this figure.
fn by_engine(client: &Client, figure: fn(&Engine) -> Option<u64>) -> impl ToJson {
    let engines = client.engines.iter();
    members(engines.filter_map(move |engine| Some((&engine.name, figure(engine)?))))
}

fn write_rocm(out: &mut Writer, snapshot: &Snapshot, part: &Part, rocm: &Rocm) {
    let link = match rocm.link {
        RocmLink::Pasid => "pasid",
        RocmLink::OnlyClient => "only-client",
        RocmLink::Guess => "guess",
        RocmLink::None => "none",
    };
    let linked_client = part
        .rocm_clients()
        .next()
        .map(|client| client.id.to_string());
    out.object(&[
        ("gpu", &address(snapshot, part.gpu)),
        ("kfd_vram", &rocm.allocated),
        ("linked_client", &linked_client),
        ("link", &link),
        ("beyond_client", &rocm.beyond_client),
        ("in_vram", &part.compute_in_vram),
        ("estimated", &part.compute_estimated),
        ("in_vram_known", &!rocm.clients.is_empty()),
        ("evicted_ms", &rocm.evicted_ms),
        ("cu_occupancy", &rocm.cu_occupancy),
    ]);
}
