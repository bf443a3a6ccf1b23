//! The OpenAPI description. `.ci/full` holds the server's real answers against it.

use serde_json::{Value, json};

use crate::limits;

fn schema(name: &str) -> Value {
    json!({"$ref": format!("#/components/schemas/{name}")})
}

fn about(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

fn of(kind: &str) -> Value {
    json!({"type": kind})
}

fn list(entries: Value) -> Value {
    json!({"type": "array", "items": entries})
}

fn bounded(entries: Value, most: usize) -> Value {
    json!({"type": "array", "items": entries, "maxItems": most})
}

/// What a client sends: no other field is allowed.
fn input(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

/// What the server sends: a later release may add fields.
fn output(properties: Value) -> Value {
    let required =
        properties.as_object().into_iter().flatten().map(|pair| pair.0).filter(|name| *name != "fallback");
    json!({"type": "object", "required": Vec::from_iter(required), "properties": properties})
}

fn operation(id: &str, summary: &str, body: Option<Value>, answer: Value) -> Value {
    let content = |schema: Value| json!({"application/json": {"schema": schema}});
    let refusal = "400 bad input, 401 no key, 403 another origin, 409 a broken model, 413 too large, 429 overload, 503 a part is down";
    let mut operation = json!({"operationId": id, "summary": summary, "responses": {
        "200": {"description": "Done", "content": content(answer)},
        "default": {"description": refusal, "content": content(schema("Error"))},
    }});
    if let Some(body) = body {
        operation["requestBody"] = json!({"required": true, "content": content(body)});
    }
    operation
}

fn with(mut operation: Value, place: &str, names: &[&str]) -> Value {
    let parameter =
        |name| json!({"name": name, "in": place, "required": place == "path", "schema": of("string")});
    operation["parameters"] = names.iter().map(parameter).collect();
    operation
}

fn schemas() -> Value {
    let (id, ids) = (schema("Id"), bounded(schema("Id"), limits::LIST));
    let (value, nullable) =
        (json!({"type": ["string", "number", "boolean"]}), json!({"type": ["string", "null"]}));
    let mode = json!({"type": "string", "enum": ["fast", "deep"]});
    let shared = json!({
        "user": about(id.clone(), "Adds the user's profile, and stands for their stored history where there is no other"),
        "session": about(id.clone(), "A live session, which stands for `items` where those are absent"),
        "exclude": about(ids.clone(), "Never returned"),
        "filter": {"type": "object", "additionalProperties": {"anyOf": [value, list(value.clone())]}, "description": "Attributes and their allowed values"},
        "cap": {"type": "object", "additionalProperties": {"type": "integer", "minimum": 1}, "description": "Attributes, each with the most results that may share a value"},
        "k": {"type": "integer", "minimum": 0, "maximum": limits::K, "default": 10},
    });
    let (mut query, mut similar) = (shared.clone(), shared);
    query["items"] = about(ids.clone(), "The history, oldest first");
    query["candidates"] = about(ids, "Ranked in place of the catalogue");
    query["mode"] = mode.clone();
    query["deadline_ms"] = json!({"type": "integer", "minimum": 0, "description": "Shortens the server's deadline for deep mode"});
    similar["item"] = id.clone();
    let mut event = input(
        &["id", "item"],
        json!({
            "id": about(id.clone(), "An event whose id is known is not recorded again"),
            "item": id, "session": id, "user": id,
            "type": about(of("string"), "Such as view or purchase"),
            "time": {"type": "string", "format": "date-time", "description": "By default, now"},
            "request_id": about(of("string"), "Of the answer that showed the item"),
        }),
    );
    event["anyOf"] = json!([{"required": ["session"]}, {"required": ["user"]}]);
    json!({
        "Id": {"type": ["string", "integer"], "minLength": 1, "maxLength": limits::ID_BYTES},
        "Query": input(&[], query),
        "SimilarQuery": input(&["item"], similar),
        "Event": event,
        "Answer": output(json!({
            "items": list(output(json!({"id": of("string"), "title": of("string"), "score": of("number"), "reason": of("string")}))),
            "mode": mode,
            "hint": nullable,
            "unknown_items": list(of("string")),
            "fallback": about(of("string"), "Why fast mode answered a query for deep mode"),
            "request_id": of("string"),
            "model_id": of("string"),
        })),
        "Error": output(json!({"error": output(json!({"message": of("string"), "field": nullable}))})),
    })
}

pub fn document() -> Value {
    let (text, count, flag, answer) = (of("string"), of("integer"), of("boolean"), schema("Answer"));
    let (texts, objects, ids) = (list(of("string")), list(of("object")), bounded(schema("Id"), limits::LIST));
    let batch = input(&["queries"], json!({"queries": bounded(schema("Query"), limits::BATCH)}));
    let events = json!({"oneOf": [schema("Event"), input(&["events"], json!({"events": bounded(schema("Event"), limits::EVENTS)}))]});
    let recorded = output(
        json!({"recorded": count, "duplicates": count, "unknown_items": texts, "live": about(flag.clone(), "False if the session store is down")}),
    );
    let found = output(
        json!({"items": list(output(json!({"id": text, "title": text, "facts": text, "available": flag})))}),
    );
    let lessons = output(
        json!({"hints": objects, "hint_weight": of("number"), "profiles": objects, "descriptions": objects}),
    );
    let deleted = output(json!({"events": count, "in_model": flag, "cached_answers": count}));
    let mut health = operation(
        "health",
        "The state of the service",
        None,
        output(json!({"status": text, "failing": texts, "model_id": text, "method": text, "modes": texts})),
    );
    health["security"] = json!([]);
    let mut metrics = operation("metrics", "Prometheus metrics", None, Value::Null);
    metrics["responses"]["200"]["content"] = json!({"application/openmetrics-text": {}});
    json!({
        "openapi": "3.1.0",
        "info": {"title": "reflectrec", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"key": []}, {}],
        "components": {"schemas": schemas(), "securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
        "paths": {
            "/v1/recommend": {"post": operation("recommend", "What comes next", Some(schema("Query")), answer.clone())},
            "/v1/recommend/batch": {"post": operation("recommendMany", "Several queries at once", Some(batch), output(json!({"answers": list(answer.clone())})))},
            "/v1/similar": {"post": operation("similar", "The items most like one", Some(schema("SimilarQuery")), answer)},
            "/v1/events": {"post": operation("record", "Record events durably", Some(events), recorded)},
            "/v1/items": {"get": with(operation("search", "Search the catalogue", None, found), "query", &["q"])},
            "/v1/lessons": {"get": with(operation("lessons", "Hints, profiles and descriptions", None, lessons), "query", &["user", "item"])},
            "/v1/unavailable": {
                "get": operation("unavailable", "The items that no answer holds", None, output(json!({"items": texts}))),
                "post": operation("mark", "Add to and remove from them", Some(input(&[], json!({"add": ids, "remove": ids}))), output(json!({"count": count}))),
            },
            "/v1/users/{user}": {"delete": with(operation("deleteUser", "Remove a user's events, profile and cached answers", None, deleted), "path", &["user"])},
            "/v1/reload": {"post": operation("reload", "Swap in the folder's model now", None, output(json!({"model_id": text})))},
            "/healthz": {"get": health},
            "/metrics": {"get": metrics},
        },
    })
}
