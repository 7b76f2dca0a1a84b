//! What to ask each server. Every path here is fixed, and none of them wakes or loads a model.

use super::answer::{Answer, Trouble};
use super::endpoint::port_in;
use super::metrics;
use crate::snapshot::server::{Model, ModelState, ServerLoad};
use crate::text::bytes::contains;
use crate::text::{base_name, clean_name};
use crate::time::Timestamp;
use crate::units::Bytes;
use crate::wire::http_client::{HttpFailure, Reply};
use crate::wire::json_reader::Value;
use crate::wire::json_writer::{With, Writer, compact};
use std::cell::Cell;

const MAX_MODELS: usize = 256;

/// Fills in the answer as far as it gets.
pub type Api = fn(&ApiClient<'_>, &mut Answer) -> Result<(), Trouble>;
/// Sends one request. Takes a path, and for a POST the JSON to send.
pub type Exchange<'a> = &'a dyn Fn(&str, Option<&str>) -> Result<Reply, HttpFailure>;

/// Sends requests to one server.
pub struct ApiClient<'a> {
    pub exchange: Exchange<'a>,
    /// The server was started with an idle timer, which some requests would reset.
    pub may_sleep: bool,
    /// The models in the server's last answer.
    pub earlier: &'a [Model],
}

impl ApiClient<'_> {
    fn fetch(&self, path: &str, json: Option<&str>) -> Result<Vec<u8>, Trouble> {
        let reply = (self.exchange)(path, json).map_err(Trouble::Connection)?;
        match reply.status {
            200 => Ok(reply.body),
            401 => Err(Trouble::NeedsKey),
            // This matches both "Loading" and "loading".
            503 if contains(&reply.body, b"oading") => Err(Trouble::Loading),
            status => Err(Trouble::Status(status)),
        }
    }

    fn get<T>(&self, path: &str, read: impl FnOnce(Value<'_>) -> T) -> Result<T, Trouble> {
        let body = self.fetch(path, None)?;
        let reply = Value::parse(&body).ok_or(Trouble::Unexpected)?;
        Ok(read(reply))
    }

    /// Reads the array under `key`. `read` returns `None` for an entry that is not a loaded model.
    fn models(
        &self,
        path: &str,
        key: &str,
        read: &dyn Fn(Value<'_>) -> Option<Model>,
    ) -> Result<Vec<Model>, Trouble> {
        let body = self.fetch(path, None)?;
        let reply = Value::parse(&body).ok_or(Trouble::Unexpected)?;
        let (_, list) = reply
            .members()
            .find(|(name, list)| name.is(key) && (list.is_array() || list.is_null()))
            .ok_or(Trouble::Unexpected)?;
        let models: Vec<_> = list.items().filter_map(read).take(MAX_MODELS + 1).collect();
        if models.len() > MAX_MODELS {
            return Err(Trouble::TooManyModels);
        }
        Ok(models)
    }

    fn add_load(&self, answer: &mut Answer) {
        answer.load = self
            .fetch("/metrics", None)
            .map(|text| metrics::load(&text))
            .unwrap_or_default();
    }
}

/// A model of which only the name is known.
fn named(name: Value<'_>) -> Option<Model> {
    Some(Model {
        name: name.name()?,
        ..Model::default()
    })
}

/// The port in a runner's URL, as the key that ties a model to that runner.
fn port_key(url: Value<'_>) -> Option<String> {
    port_in(url.name()?.as_bytes()).map(|port| port.to_string())
}

pub fn ollama(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    answer.models = server.models("/api/ps", "models", &ollama_model)?;
    // With several runners, only a model's blob tells which of them is its own.
    if answer.models.len() > 1 {
        for model in &mut answer.models {
            let earlier_key = server
                .earlier
                .iter()
                .find(|earlier| earlier.name == model.name && earlier.digest == model.digest)
                .and_then(|earlier| earlier.key.clone());
            model.key = earlier_key.or_else(|| ollama_blob(server, &model.name));
        }
    }
    Ok(())
}

fn ollama_model(entry: Value<'_>) -> Option<Model> {
    let quantization = entry.get("details").get("quantization_level").name();
    let expires_at = entry.get("expires_at").name();
    Some(Model {
        size: entry.get("size").unsigned().map(Bytes),
        size_vram: entry.get("size_vram").unsigned().map(Bytes),
        context: entry.get("context_length").unsigned(),
        quantization: quantization.filter(|level| level != "unknown"),
        expires: expires_at.and_then(|time| Timestamp::parse(&time, |_| 0)),
        digest: entry.get("digest").name(),
        ..named(entry.get("name"))?
    })
}

/// The name of the file that holds a model's weights.
fn ollama_blob(server: &ApiClient<'_>, name: &str) -> Option<String> {
    let request = compact(&With(|out: &mut Writer| out.object(&[("model", &name)])));
    let reply = server.fetch("/api/show", Some(&request)).ok()?;
    let modelfile = Value::parse(&reply)?.get("modelfile").string()?;
    let path = modelfile
        .lines()
        .find_map(|line| line.strip_prefix("FROM "))?;
    Some(clean_name(base_name(path.trim())))
}

/// From llama.cpp's `/props`.
struct LlamaProperties {
    is_sleeping: bool,
    has_metrics: bool,
}

pub fn llama(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    // Only in router mode do the models have a status.
    let is_router = Cell::new(false);
    answer.models = server.models("/v1/models", "data", &|entry| {
        let status = entry.get("status").get("value").name();
        if status.is_some() {
            is_router.set(true);
        }
        llama_model(entry, status.as_deref())
    })?;
    if is_router.get() {
        return Ok(());
    }
    let properties = server.get("/props", |reply| LlamaProperties {
        is_sleeping: reply.get("is_sleeping").is_true(),
        has_metrics: reply.get("endpoint_metrics").is_true(),
    });
    match properties {
        Ok(properties) if properties.is_sleeping => {
            for model in &mut answer.models {
                model.state = ModelState::Sleeping;
            }
        }
        // Under an idle timer, /metrics reloads the model and keeps it loaded.
        Ok(properties) if properties.has_metrics && !server.may_sleep => server.add_load(answer),
        Err(Trouble::NeedsKey) => answer.locked = true,
        _ => {}
    }
    Ok(())
}

fn llama_model(entry: Value<'_>, status: Option<&str>) -> Option<Model> {
    let state = match status {
        None | Some("loaded") => ModelState::Loaded,
        Some("loading") => ModelState::Loading,
        Some("sleeping") => ModelState::Sleeping,
        Some(_) => return None,
    };
    let meta = entry.get("meta");
    let id = entry.get("id");
    Some(Model {
        state,
        size: meta.get("size").unsigned().map(Bytes),
        context: meta.get("n_ctx").unsigned(),
        key: if status.is_some() { id.name() } else { None },
        ..named(id)?
    })
}

/// vLLM, SGLang and TGI list only what is loaded, and leave /metrics open even under a key.
pub fn openai(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    let listed = server.models("/v1/models", "data", &openai_model);
    if matches!(listed, Ok(_) | Err(Trouble::NeedsKey)) {
        server.add_load(answer);
    }
    answer.models = listed?;
    // Aliases of one model share its root.
    answer
        .models
        .dedup_by(|alias, first| alias.digest.is_some() && alias.digest == first.digest);
    Ok(())
}

fn openai_model(entry: Value<'_>) -> Option<Model> {
    let is_adapter = !entry.get("parent").is_null();
    Some(Model {
        context: entry.get("max_model_len").unsigned(),
        digest: if is_adapter {
            None
        } else {
            entry.get("root").name()
        },
        ..named(entry.get("id"))?
    })
}

pub fn lm_studio(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    answer.models = match server.models("/api/v1/models", "models", &lm_studio_v1_model) {
        Err(Trouble::Unexpected | Trouble::Status(_)) => {
            server.models("/api/v0/models", "data", &lm_studio_v0_model)?
        }
        result => result?,
    };
    Ok(())
}

fn lm_studio_v1_model(entry: Value<'_>) -> Option<Model> {
    let instance = entry.get("loaded_instances").items().next()?;
    Some(Model {
        size: entry.get("size_bytes").unsigned().map(Bytes),
        context: instance.get("config").get("context_length").unsigned(),
        quantization: entry.get("quantization").get("name").name(),
        ..named(entry.get("key"))?
    })
}

fn lm_studio_v0_model(entry: Value<'_>) -> Option<Model> {
    if !entry.get("state").is("loaded") {
        return None;
    }
    Some(Model {
        context: entry.get("loaded_context_length").unsigned(),
        quantization: entry.get("quantization").name(),
        ..named(entry.get("id"))?
    })
}

pub fn kobold(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    /// The name that it gives while no model is loaded.
    const NO_MODEL: &str = "inactive";
    let current = server
        .get("/api/v1/model", |reply| named(reply.get("result")))?
        .ok_or(Trouble::Unexpected)?;
    answer.models = if current.name == NO_MODEL {
        Vec::new()
    } else if current.name.ends_with("/protected-model") {
        answer.locked = true;
        server.models("/v1/models", "data", &|entry| {
            named(entry.get("id")).filter(|model| model.name != NO_MODEL)
        })?
    } else {
        vec![current]
    };
    for model in &mut answer.models {
        model.name = model.name.trim_start_matches("koboldcpp/").into();
    }
    answer.load = server
        .get("/api/extra/perf", kobold_load)
        .unwrap_or_default();
    Ok(())
}

fn kobold_load(reply: Value<'_>) -> ServerLoad {
    let is_busy = reply.get("idle").unsigned().map(|idle| idle == 0);
    ServerLoad {
        running: is_busy.map(u64::from),
        waiting: reply.get("queue").unsigned(),
        ..ServerLoad::default()
    }
}

pub fn local_ai(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    answer.models = server.models("/system", "loaded_models", &|entry| named(entry.get("id")))?;
    Ok(())
}

pub fn llama_swap(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    answer.models = server.models("/running", "running", &|entry| {
        let state = if entry.get("state").is("starting") {
            ModelState::Loading
        } else {
            ModelState::Loaded
        };
        Some(Model {
            state,
            key: port_key(entry.get("proxy")),
            ..named(entry.get("model"))?
        })
    })?;
    Ok(())
}

pub fn lemonade(server: &ApiClient<'_>, answer: &mut Answer) -> Result<(), Trouble> {
    answer.models = server.models("/api/v1/health", "all_models_loaded", &|entry| {
        Some(Model {
            key: port_key(entry.get("backend_url")),
            ..named(entry.get("model_name"))?
        })
    })?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_reply_is_survived() {
        let reply = r#"{
            "models":[
                {"name":"a","size":5,"expires_at":"2026-12-25T17:24:08.3Z",
                    "key":"k","loaded_instances":[{}]},
                {"name":"b"}],
            "data":[{"id":"a","status":{"value":"loaded"},"root":"r"}],
            "result":"koboldcpp/a","modelfile":"FROM /x/y",
            "running":[{"model":"a","proxy":"http://h:1"}],
            "all_models_loaded":[{"model_name":"a"}],"loaded_models":[{"id":"a"}]}"#;
        crate::fuzz::check(&[reply], |body| {
            let server = ApiClient {
                exchange: &|_, _| {
                    Ok(Reply {
                        status: 200,
                        body: body.into(),
                    })
                },
                may_sleep: false,
                earlier: &[],
            };
            [
                ollama, llama, openai, lm_studio, kobold, local_ai, llama_swap, lemonade,
            ]
            .map(|api| api(&server, &mut Answer::default()))
        });
    }
}
