openapi: 3.0.3
info:
  title: worldstore
  version: "1"
  description: |
    The HTTP API of `worldctl serve`. Parameters have the names of the commands' flags, and `_` may
    stand for `-`. One that is unknown or empty is refused. Answers are what `--json` prints, and a
    list is JSON Lines: the schema given for `application/x-ndjson` is that of each line.

    An answer may have `Worldstore-Warning` headers, each a quoted sentence on what was skipped or assumed.

    Ticks are 64-bit integers, and numbers inside values keep all their digits.
servers:
  - url: /
security:
  - token: []
  - {}

paths:
  /v1/worlds:
    get:
      operationId: listWorlds
      summary: List the worlds
      responses:
        "200":
          description: A line for each world.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/World"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: describeWorld
      summary: Describe a world
      responses:
        "200":
          description: The world, its size and its tags.
          content: {application/json: {schema: {$ref: "#/components/schemas/Info"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: drop
      summary: Delete a world for good
      parameters:
        - {name: "yes", in: query, required: true, description: Confirms it., schema: {type: boolean}}
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      responses:
        "200":
          description: It is gone. Its forks keep what they inherit.
          content: {application/json: {schema: {$ref: "#/components/schemas/Dropped"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/ticks:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: appendTicks
      summary: Append ticks, creating the world if need be
      description: |
        Answers once they are durable. Lines that are stored already are skipped, so a request can be
        repeated. If a line is refused, those before it stay.
      parameters:
        - name: after
          in: query
          description: |
            Answer 409 unless this is the head, or the body is a resend that no restore, merge or upgrade
            has followed. -1 means that the world must be new.
          schema: {type: integer, format: int64, minimum: -1}
        - name: generation
          in: query
          description: |
            The Worldstore-Generation of the state that the game loaded, or 0 for a new world. If there has
            been an erase since, the answer is 409 erased, and nothing is written.
          schema: {type: integer, format: int64, minimum: 0}
        - $ref: "#/components/parameters/version"
        - $ref: "#/components/parameters/data-version"
        - {name: packed, in: query, description: Write pages instead of rows., schema: {type: boolean}}
        - {name: partial, in: query, description: "Hold only the entities that are written to. Only a world's first line may then be a frame.", schema: {type: boolean}}
        - $ref: "#/components/parameters/force"
      requestBody:
        description: Recording lines, whatever the content type; plain, gzip or zstd.
        required: true
        content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Line"}}}
      responses:
        "200":
          description: The head, and what this request wrote.
          content: {application/json: {schema: {$ref: "#/components/schemas/Appended"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/state:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readState
      summary: Read the state at a position
      parameters:
        - $ref: "#/components/parameters/at"
        - $ref: "#/components/parameters/version"
        - {name: as-written, in: query, description: Do not upcast to the head's version., schema: {type: boolean}}
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: One frame.
          headers:
            Worldstore-Generation: {description: Rises with each erase. Pass it when posting ticks., schema: {type: integer, format: int64}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Line"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/diff:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readDiff
      summary: Read the net change between two positions
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - {name: other, in: query, description: The world in which `to` is read., schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: A line for each change, in the head's version.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Change"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/find:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: find
      summary: Find the first tick at which a condition holds
      parameters:
        - {name: when, in: query, required: true, description: 'A jq program, given the selected `{"tick","entities","resources"}`.', schema: {type: string}}
        - {name: bisect, in: query, description: Assume that it stays true., schema: {type: boolean}}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: One line, or none if there is no match.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Found"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/history:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readHistory
      summary: List who changed what, and when
      parameters:
        - $ref: "#/components/parameters/entity"
        - {name: as-written, in: query, description: Do not follow the entities across upgrades that rename or split them., schema: {type: boolean}}
        - {name: resources, in: query, description: "The resources' events, and no entity's but those named.", schema: {type: boolean}}
        - {name: component, in: query, description: Only these components., schema: {$ref: "#/components/schemas/Names"}}
        - {name: by, in: query, description: Only these actors., schema: {$ref: "#/components/schemas/Names"}}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: A line for each event, oldest first, as written.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Record"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/export:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: export
      summary: Download a recording, or its events as Parquet
      parameters:
        - {name: format, in: query, schema: {type: string, enum: [jsonl, parquet], default: jsonl}}
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: The header, the frame at `from`, and a delta for each commit after it. In Parquet, a row for each event.
          content:
            application/vnd.apache.parquet:
              schema: {type: string, format: binary}
            application/x-ndjson:
              schema: {oneOf: [$ref: "#/components/schemas/Header", $ref: "#/components/schemas/Line"]}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/play:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: play
      summary: Play a range, backwards if `to` is the earlier
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - {name: step, in: query, description: One net delta for every so many ticks., schema: {type: integer, format: int64, minimum: 1}}
        - name: limit
          in: query
          description: At most this many deltas, and fewer if they pass 4 MiB. Go on from the last tick received.
          schema: {type: integer, format: int64, minimum: 1}
        - {name: frame, in: query, description: False leaves the opening frame out., schema: {type: boolean, default: true}}
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: A frame, then deltas, as written.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Line"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/stream:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: stream
      summary: Follow a world live
      parameters:
        - {name: from, in: query, description: Where the opening frame is. The default is the head., schema: {$ref: "#/components/schemas/Position"}}
        - name: catchup
          in: query
          description: What a client that resumes gets for the time it was away.
          schema: {type: string, enum: [ticks, delta, frame], default: ticks}
        - $ref: "#/components/parameters/version"
        - {name: Last-Event-ID, in: header, description: The id of the last event received., schema: {type: string}}
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
      responses:
        "200":
          description: |
            Server-sent events, each with an id and one recording line: a frame, then deltas. A later
            frame replaces everything. An event of the type `error` holds an Error and ends the stream.
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/activity:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readActivity
      summary: Summarise a range for a timeline
      parameters:
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/to"
        - {name: buckets, in: query, description: At most this many., schema: {type: integer, minimum: 1, maximum: 2000, default: 200}}
      responses:
        "200":
          description: The events in equal stretches of ticks, and the commits that stand out.
          content: {application/json: {schema: {$ref: "#/components/schemas/Activity"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/restore:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: restore
      summary: Append the way back to a position
      parameters:
        - {name: to, in: query, description: "Required, here or in the body.", schema: {$ref: "#/components/schemas/Position"}}
        - {name: by, in: query, description: Undo only these actors' events., schema: {type: array, items: {type: string}}}
        - {name: until, in: query, description: "With by, undo only the events up to here.", schema: {$ref: "#/components/schemas/Position"}}
        - {name: whole-ticks, in: query, description: "With by, leave alone each tick that cannot be undone whole.", schema: {type: boolean}}
        - $ref: "#/components/parameters/dry-run"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: What was written, durably.
          content: {application/json: {schema: {$ref: "#/components/schemas/Restored"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/merge:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: merge
      summary: Put a save's entities into the head
      parameters:
        - {name: new-ids, in: query, description: Give them ids never used in the world., schema: {type: boolean}}
        - {name: whole, in: query, description: "The save is all of a world, for the steps that read more than one entity.", schema: {type: boolean}}
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/data-version"
        - $ref: "#/components/parameters/dry-run"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      requestBody:
        description: The save, which is one frame; or an object of parameters, with the save as `file`.
        required: true
        content:
          application/json:
            schema: {type: object, additionalProperties: true, properties: {file: {$ref: "#/components/schemas/Line"}}}
      responses:
        "200":
          description: What was written, durably.
          content: {application/json: {schema: {$ref: "#/components/schemas/Merged"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/upgrade:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: upgrade
      summary: Move the head to a schema's newest version
      parameters:
        - $ref: "#/components/parameters/correction"
        - $ref: "#/components/parameters/dry-run"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      requestBody:
        description: The schema; or an object of parameters, with it as `schema`. With none, the stored schema is used.
        content:
          application/yaml: {schema: {$ref: "#/components/schemas/Schema"}}
          application/json:
            schema: {type: object, additionalProperties: true, properties: {schema: {$ref: "#/components/schemas/Schema"}}}
      responses:
        "200":
          description: What was written, durably.
          content: {application/json: {schema: {$ref: "#/components/schemas/Upgraded"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/fork:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: fork
      summary: Branch a new world off this one
      parameters:
        - {name: name, in: query, description: "The new world's name. Required, here or in the body.", schema: {type: string}}
        - {name: new, in: query, description: Another spelling of `name`., schema: {type: string}}
        - $ref: "#/components/parameters/at"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: The new world.
          content: {application/json: {schema: {$ref: "#/components/schemas/World"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/schema:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readSchema
      summary: Read the stored schema
      responses:
        "200": {$ref: "#/components/responses/Schema"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: storeSchema
      summary: Store a schema without upgrading, creating the world if need be
      parameters:
        - $ref: "#/components/parameters/correction"
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      requestBody:
        required: true
        content:
          application/yaml: {schema: {$ref: "#/components/schemas/Schema"}}
          application/json: {schema: {$ref: "#/components/schemas/Schema"}}
      responses:
        "200": {$ref: "#/components/responses/Schema"}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/size:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readSize
      summary: Estimate the size of the whole state, without loading it
      responses:
        "200":
          description: The bytes that it takes once loaded, as of the last snapshot.
          content: {application/json: {schema: {type: object, required: [bytes], properties: {bytes: {type: integer, format: int64}}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/tags:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: listTags
      summary: List the tags
      responses:
        "200":
          description: A line for each tag.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Tag"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/tags/{name}:
    parameters:
      - $ref: "#/components/parameters/world"
      - {name: name, in: path, required: true, schema: {type: string}}
    put:
      operationId: tag
      summary: Name a tick
      parameters:
        - $ref: "#/components/parameters/at"
        - {name: force, in: query, description: Move the tag if it exists., schema: {type: boolean}}
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: The tag.
          content: {application/json: {schema: {$ref: "#/components/schemas/Tag"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: untag
      summary: Delete a tag
      responses:
        "200":
          description: It is gone.
          content:
            application/json:
              schema: {type: object, required: [name, deleted], properties: {name: {type: string}, deleted: {type: boolean}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/verify:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: verify
      summary: Check the log and the snapshots
      parameters:
        - $ref: "#/components/parameters/refs"
      responses:
        "200":
          description: What was checked and found. Damage is no error, so look at `ok`.
          content: {application/json: {schema: {$ref: "#/components/schemas/Verified"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: repair
      summary: Check them, and rebuild damaged snapshots if asked
      parameters:
        - {name: repair, in: query, description: Rebuild damaged snapshots., schema: {type: boolean}}
        - $ref: "#/components/parameters/refs"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: What was checked, found and repaired.
          content: {application/json: {schema: {$ref: "#/components/schemas/Verified"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/compact:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: compact
      summary: Pack old history, losing nothing
      parameters:
        - $ref: "#/components/parameters/before"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: What was packed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Compacted"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/policies:
    get:
      operationId: listPolicies
      summary: List the retention policies
      responses:
        "200":
          description: A line for each.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Policy"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/policies/{name}:
    parameters: [{name: name, in: path, required: true, description: "A world's name or a glob. A token may give one of its own patterns, or a name that it covers.", schema: {type: string}}]
    put:
      operationId: storePolicy
      summary: Store a retention policy
      parameters:
        - {name: tiers, in: query, description: "As in all:1d,1m:30d,1h:forever. Required, here or in the body.", schema: {type: string}}
        - {name: compact-after, in: query, description: The age at which history is packed., schema: {type: string, default: 10m}}
        - $ref: "#/components/parameters/keep-component"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: The policy.
          content: {application/json: {schema: {$ref: "#/components/schemas/Policy"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deletePolicy
      summary: Delete a retention policy
      responses:
        "200":
          description: It is gone.
          content: {application/json: {schema: {type: object, required: [pattern, deleted], properties: {pattern: {type: string}, deleted: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/maintain:
    post:
      operationId: maintain
      summary: Apply the policies once, to the worlds that the token covers
      parameters:
        - {name: world, in: query, description: Only the worlds that fit this name or glob., schema: {type: string}}
        - $ref: "#/components/parameters/dry-run"
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: A line for each world that has a policy.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Maintained"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/thin:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: thin
      summary: Keep one state for each interval of old history
      parameters:
        - $ref: "#/components/parameters/before"
        - {name: every, in: query, description: "A number of ticks, or a duration such as 1m. Required, here or in the body.", schema: {type: string}}
        - $ref: "#/components/parameters/keep-component"
        - {name: "yes", in: query, description: Without it nothing is discarded., schema: {type: boolean}}
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: What went, or would.
          content: {application/json: {schema: {$ref: "#/components/schemas/Thinned"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/prune:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: prune
      summary: Discard old history for good
      parameters:
        - $ref: "#/components/parameters/before"
        - {name: "yes", in: query, description: Without it nothing is discarded., schema: {type: boolean}}
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: What went, or would.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pruned"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/erase:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: erase
      summary: Remove an entity, an actor's name or a text from the history of a world and its relatives
      description: The token must cover all of them. Send the parameters in the body, which no proxy logs.
      parameters: &erasure
        - {name: entity, in: query, description: An entity that is to lose its values., schema: {type: array, items: {type: string}}}
        - {name: descendants, in: query, description: "Also its descendants, for the ticks in which they were.", schema: {type: boolean}}
        - {name: only, in: query, description: Only these components., schema: {type: array, items: {type: string}}}
        - {name: actor, in: query, description: A name to replace by a random one., schema: {type: array, items: {type: string}}}
        - {name: text, in: query, description: "A text to replace by [erased].", schema: {type: array, items: {type: string}}}
        - {name: "yes", in: query, description: Without it nothing is erased., schema: {type: boolean}}
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses: &erased
        "200":
          description: For each world, what went, or would.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Erased"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/erase:
    post:
      operationId: eraseAll
      summary: Erase from every world that the token covers
      parameters: *erasure
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses: *erased

  /v1/worlds/{world}/rewind:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: rewind
      summary: Keep the history under another name, and make the world its fork
      parameters:
        - {name: to, in: query, description: "Required, here or in the body.", schema: {$ref: "#/components/schemas/Position"}}
        - {name: keep-as, in: query, description: "The old history's name. Required, here or in the body.", schema: {type: string}}
        - {name: across-transfers, in: query, description: "Go on even if that doubles entities that left, or loses some that arrived.", schema: {type: boolean}}
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: The world as it is afterwards.
          content: {application/json: {schema: {$ref: "#/components/schemas/World"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/move:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: move
      summary: Transfer entities to another world, exactly once
      parameters:
        - {name: to, in: query, description: "The other world. Required, here or in the body.", schema: {type: string}}
        - {name: new-ids, in: query, description: Give them ids that the other world has never used., schema: {type: boolean}}
        - $ref: "#/components/parameters/force"
        - $ref: "#/components/parameters/entity"
        - $ref: "#/components/parameters/prefix"
        - $ref: "#/components/parameters/descendants"
        - $ref: "#/components/parameters/with-refs"
        - $ref: "#/components/parameters/with"
        - $ref: "#/components/parameters/where"
        - $ref: "#/components/parameters/only"
        - $ref: "#/components/parameters/without"
        - $ref: "#/components/parameters/resource"
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: They have left, durably, and have arrived or wait.
          content: {application/json: {schema: {$ref: "#/components/schemas/Move"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/receive:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: receive
      summary: Take in the transfers that wait, as the server does by itself while it holds the world
      responses:
        "200":
          description: A line for each that arrived.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Arrival"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/transfers:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: listTransfers
      summary: List the transfers under way from or to the world
      responses:
        "200":
          description: A line for each, oldest first.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Transfer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/transfers:
    get:
      operationId: listAllTransfers
      summary: List the transfers under way from or to any world that the token covers
      responses:
        "200":
          description: A line for each, oldest first.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Transfer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/transfers/{name}/return:
    parameters:
      - $ref: "#/components/parameters/world"
      - {name: name, in: path, required: true, description: The transfer's id., schema: {type: string}}
    post:
      operationId: returnTransfer
      summary: Send a transfer back to its sender, which the token must cover
      parameters:
        - $ref: "#/components/parameters/reason"
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: It has arrived there, or waits.
          content: {application/json: {schema: {$ref: "#/components/schemas/Transfer"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/snapshot:
    parameters: [$ref: "#/components/parameters/world"]
    post:
      operationId: snapshot
      summary: Take a snapshot of the head, unless it has one
      responses:
        "200":
          description: Its tick.
          content: {application/json: {schema: {$ref: "#/components/schemas/Snapshot"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/worlds/{world}/audit:
    parameters: [$ref: "#/components/parameters/world"]
    get:
      operationId: readAudit
      summary: List the operators' actions on every world that has had this name
      responses:
        "200":
          description: A line for each action, oldest first.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/AuditEntry"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/audit:
    get:
      operationId: readWholeAudit
      summary: List the operators' actions on all the worlds that the token covers
      responses:
        "200":
          description: A line for each action, oldest first.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/AuditEntry"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/tokens:
    get:
      operationId: listTokens
      summary: List the stored tokens
      responses:
        "200":
          description: A line for each that is not revoked.
          content: {application/x-ndjson: {schema: {$ref: "#/components/schemas/Token"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createToken
      summary: Make a token
      parameters:
        - {name: name, in: query, description: "Required, here or in the body.", schema: {type: string}}
        - {name: world, in: query, description: Names or globs. Required., schema: {$ref: "#/components/schemas/Names"}}
        - {name: allow, in: query, description: "Of read, write and operate. Required.", schema: {$ref: "#/components/schemas/Names"}}
      requestBody: {$ref: "#/components/requestBodies/Parameters"}
      responses:
        "200":
          description: The only time that its secret is shown.
          content: {application/json: {schema: {$ref: "#/components/schemas/Secret"}}}
        default: {$ref: "#/components/responses/Error"}

  /v1/tokens/{name}:
    parameters: [{name: name, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: revokeToken
      summary: End a token within 5 s, its open streams included
      responses:
        "200":
          description: It is revoked.
          content: {application/json: {schema: {$ref: "#/components/schemas/Revoked"}}}
        default: {$ref: "#/components/responses/Error"}

  /healthz:
    get:
      operationId: checkHealth
      summary: Tell whether the database answers
      security: []
      responses:
        "200":
          description: It does.
          content: {application/json: {schema: {type: object, required: [status], properties: {status: {type: string}}}}}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: readMetrics
      summary: Read the metrics
      parameters:
        - {name: world, in: query, description: Only the worlds that fit these names or globs., schema: {$ref: "#/components/schemas/Names"}}
      responses:
        "200": {description: In Prometheus's format., content: {text/plain: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}

  /openapi.yaml:
    get:
      operationId: describeAPI
      summary: Read this description
      security: []
      responses:
        "200": {description: OpenAPI 3.0., content: {application/yaml: {schema: {type: string}}}}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: "Needed if the server has any. Outside its worlds a token gets 404, and outside its rights 403."}

  parameters:
    keep-component: {name: keep-component, in: query, description: Components that keep every event., schema: {type: array, items: {type: string}}}
    world: {name: world, in: path, required: true, schema: {type: string}}
    at: {name: at, in: query, description: The default is the head., schema: {$ref: "#/components/schemas/Position"}}
    from: {name: from, in: query, description: The default is the first commit., schema: {$ref: "#/components/schemas/Position"}}
    to: {name: to, in: query, description: The default is the head., schema: {$ref: "#/components/schemas/Position"}}
    before: {name: before, in: query, description: "Required, here or in the body.", schema: {$ref: "#/components/schemas/Position"}}
    refs: {name: refs, in: query, description: Also look for dangling references at the head., schema: {type: boolean}}
    version:
      name: version
      in: query
      description: |
        The version that the game was built for. A newer world is 409 too_old. Reads are upcast to it
        if the stored schema reaches it, and lines that are sent without a version are in it.
      schema: {type: integer, minimum: 1}
    limit: {name: limit, in: query, description: At most this many lines., schema: {type: integer, format: int64, minimum: 1}}
    force: {name: force, in: query, description: Fence a live writer instead of answering 409., schema: {type: boolean}}
    reason: {name: reason, in: query, description: Kept in the audit with the token's name., schema: {type: string}}
    dry-run: {name: dry-run, in: query, description: Write nothing., schema: {type: boolean}}
    correction: {name: correction, in: query, description: Accept a schema that rewrites a version already applied., schema: {type: boolean}}
    data-version: {name: data-version, in: query, description: The version of lines that state none., schema: {type: integer, minimum: 1}}
    entity: {name: entity, in: query, description: Only these entities., schema: {$ref: "#/components/schemas/Names"}}
    descendants: {name: descendants, in: query, description: "Add their descendants, through ChildOf.", schema: {type: boolean}}
    prefix: {name: prefix, in: query, description: Select the entities whose ids start so., schema: {type: array, items: {type: string}}}
    with-refs: {name: with-refs, in: query, description: Add what they refer to., schema: {type: boolean}}
    with: {name: with, in: query, description: Keep entities that have these components., schema: {$ref: "#/components/schemas/Names"}}
    where: {name: where, in: query, description: Keep entities for whose components this jq program is true., schema: {type: string}}
    only: {name: only, in: query, description: Keep only these components., schema: {$ref: "#/components/schemas/Names"}}
    without: {name: without, in: query, description: Leave these components out., schema: {$ref: "#/components/schemas/Names"}}
    resource: {name: resource, in: query, description: Take these resources beside the entities., schema: {$ref: "#/components/schemas/Names"}}

  requestBodies:
    Parameters:
      description: Any of the query's parameters, with a list for one that repeats.
      content: {application/json: {schema: {type: object, additionalProperties: true}}}

  responses:
    Schema:
      description: The stored schema.
      content: {application/json: {schema: {$ref: "#/components/schemas/Schema"}}}
    Error:
      description: |
        400 invalid; 401 unauthorized; 403 forbidden; 404 not_found, no_route; 405 method_not_allowed;
        408 timeout; 409 conflict, erased, busy, exists, too_old, not_finalized; 413 too_large; 422 out_of_range, pruned, thinned;
        500 internal, corrupt; 503 unavailable; 504 timeout; 505 too_large.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}

  schemas:
    Position: {type: string, description: "A tick, first, head, head-N, a tag, an RFC 3339 time, or an age such as 10m ago."}
    Names: {type: array, items: {type: string}}
    Tick: {type: integer, format: int64, minimum: 0}
    MaybeTick: {type: integer, format: int64, minimum: 0, nullable: true}
    WorldID: {type: string, description: "Changes when the name is rewound, or dropped and used again."}
    Count: {type: integer, format: int64, minimum: 0}
    Value: {description: Any JSON. Null means absent., nullable: true}
    Components: {type: object, additionalProperties: {$ref: "#/components/schemas/Value"}}
    Entity: {type: string, nullable: true, description: Null for a resource.}
    Kind: {type: string, enum: [tick, restore, merge, upgrade, base, thinned, inexact]}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            code: {type: string}
            message: {type: string}
            since:
              type: array
              description: |
                In a conflict over `after`, a delta for each commit since that tick, or since the last line of
                the body that is stored. With `erased` it always starts after `after`, and lacks the erase itself.
                It is absent if they pass 4 MiB or that tick is gone: load the state.
              items: {$ref: "#/components/schemas/Line"}
    Line:
      type: object
      description: A frame if it has entities, else a delta.
      required: [tick]
      properties:
        tick: {$ref: "#/components/schemas/Tick"}
        time: {type: string, format: date-time}
        version: {type: integer}
        kind: {$ref: "#/components/schemas/Kind"}
        upgraded: {type: boolean, description: The events include those of the upgrade to this version.}
        inputs: {$ref: "#/components/schemas/Value"}
        meta: {$ref: "#/components/schemas/Value"}
        entities: {type: object, additionalProperties: {$ref: "#/components/schemas/Components"}}
        resources: {$ref: "#/components/schemas/Components"}
        events:
          type: array
          items:
            type: object
            properties:
              entity: {$ref: "#/components/schemas/Entity"}
              component: {type: string}
              data: {$ref: "#/components/schemas/Value"}
              despawn: {type: boolean}
              actor: {type: string}
    Header:
      type: object
      required: [format]
      additionalProperties: true
      properties:
        format: {type: string, enum: [worldstore/1]}
        schema: {$ref: "#/components/schemas/Schema"}
        partial: {type: boolean}
    Schema:
      type: object
      properties:
        versions: {type: array, items: {type: object, additionalProperties: true}}
        refs: {type: object, additionalProperties: {$ref: "#/components/schemas/Names"}}
    World:
      type: object
      required: [name, first, head, version, parent, fork_tick, id]
      properties:
        name: {type: string}
        first: {$ref: "#/components/schemas/MaybeTick"}
        head: {$ref: "#/components/schemas/MaybeTick"}
        version: {type: integer}
        parent: {type: string, nullable: true}
        fork_tick: {$ref: "#/components/schemas/MaybeTick"}
        id: {$ref: "#/components/schemas/WorldID"}
    Info:
      type: object
      required: [name, first, head, version, parent, fork_tick, id, events, snapshots, bytes, tags, live, head_age_seconds, read_model_lag_ticks, transfers_waiting, transfer_wait_seconds]
      properties:
        name: {type: string}
        first: {$ref: "#/components/schemas/MaybeTick"}
        head: {$ref: "#/components/schemas/MaybeTick"}
        version: {type: integer}
        parent: {type: string, nullable: true}
        fork_tick: {$ref: "#/components/schemas/MaybeTick"}
        id: {$ref: "#/components/schemas/WorldID"}
        events: {$ref: "#/components/schemas/Count"}
        snapshots: {$ref: "#/components/schemas/Count"}
        bytes: {$ref: "#/components/schemas/Count"}
        tags: {type: object, additionalProperties: {$ref: "#/components/schemas/Tick"}}
        live: {type: boolean, description: A writer holds the world.}
        head_age_seconds: {type: number, nullable: true, description: Since the time of the newest commit.}
        transfers_waiting: {$ref: "#/components/schemas/Count"}
        transfer_wait_seconds: {type: number, description: Since the oldest of them was sent.}
        read_model_lag_ticks: {$ref: "#/components/schemas/Count"}
        maintenance_lag_seconds: {type: number, description: Since its policy was last applied in full. Absent if it has none.}
        retention_held_by: {type: string, description: A read model that keeps more than the policy does.}
        thinned: {$ref: "#/components/schemas/Stretches"}
    Appended:
      type: object
      required: [world, head, ticks, events]
      properties:
        world: {type: string}
        head: {$ref: "#/components/schemas/MaybeTick"}
        ticks: {$ref: "#/components/schemas/Count"}
        events: {$ref: "#/components/schemas/Count"}
    Restored:
      type: object
      required: [world, head, events, skipped, warnings]
      properties:
        world: {type: string}
        head: {$ref: "#/components/schemas/Tick"}
        events: {$ref: "#/components/schemas/Count"}
        skipped:
          type: array
          description: Values left alone because another actor has changed them since.
          items: {type: object, required: [entity, component], properties: {entity: {$ref: "#/components/schemas/Entity"}, component: {type: string}}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
        dry_run: {type: boolean}
        changes: {type: array, description: What a dry run would write., items: {$ref: "#/components/schemas/Change"}}
    Merged:
      type: object
      required: [world, head, events, ids, warnings]
      properties:
        world: {type: string}
        head: {$ref: "#/components/schemas/Tick"}
        events: {$ref: "#/components/schemas/Count"}
        ids: {type: object, description: The new id for each old one., additionalProperties: {type: string}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
        dry_run: {type: boolean}
        changes: {type: array, description: What a dry run would write., items: {$ref: "#/components/schemas/Change"}}
    Warning:
      type: object
      description: A reason to look again at an edit.
      required: [kind, entity, component, target, message]
      properties:
        kind: {type: string}
        entity: {$ref: "#/components/schemas/Entity"}
        component: {type: string}
        target: {type: string}
        actor: {type: string}
        tick: {$ref: "#/components/schemas/Tick"}
        message: {type: string}
    Upgraded:
      type: object
      required: [world, head, events, version]
      properties:
        world: {type: string}
        head: {$ref: "#/components/schemas/Tick"}
        events: {$ref: "#/components/schemas/Count"}
        version: {type: integer}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
        dry_run: {type: boolean}
        steps: {type: array, description: What each step of a dry run would do., items: {$ref: "#/components/schemas/Step"}}
    Step:
      type: object
      required: [version, step, changed, example, failures]
      properties:
        version: {type: integer}
        step: {type: string}
        changed: {$ref: "#/components/schemas/Count"}
        spawned: {$ref: "#/components/schemas/Count"}
        renamed: {$ref: "#/components/schemas/Count"}
        despawned: {$ref: "#/components/schemas/Count"}
        example: {type: array, items: {$ref: "#/components/schemas/Change"}}
        failures:
          type: array
          items:
            type: object
            required: [entity, component, value, message]
            properties:
              entity: {$ref: "#/components/schemas/Entity"}
              component: {type: string, nullable: true}
              value: {$ref: "#/components/schemas/Value"}
              message: {type: string}
    Move:
      type: object
      required: [transfer, entities, delivered]
      properties:
        transfer: {type: string}
        entities: {$ref: "#/components/schemas/Count"}
        delivered: {type: boolean}
        ids: {type: object, description: "The new ids, by the old.", additionalProperties: {type: string}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Warning"}}
    Arrival:
      type: object
      required: [transfer, entities]
      properties:
        transfer: {type: string}
        entities: {$ref: "#/components/schemas/Count"}
        ids: {type: object, description: "The new ids, by the old.", additionalProperties: {type: string}}
    Transfer:
      type: object
      required: [transfer, from, to, entities, sent, returned, problem]
      properties:
        transfer: {type: string}
        from: {type: string, nullable: true, description: Null if the token does not cover it.}
        to: {type: string, nullable: true, description: Null if the token does not cover it.}
        entities: {$ref: "#/components/schemas/Count"}
        sent: {type: string, format: date-time}
        returned: {type: boolean, description: It is on its way back.}
        problem: {type: string, nullable: true, description: "Why it was last refused, or that its receiver is missing."}
        delivered: {type: boolean, description: Only in the answer to a return.}
    AuditEntry:
      type: object
      required: [time, world, action, who, reason, tick]
      properties:
        time: {type: string, format: date-time}
        world: {type: string}
        action: {type: string}
        who: {type: string}
        reason: {type: string, nullable: true}
        tick: {$ref: "#/components/schemas/MaybeTick"}
    Token:
      type: object
      required: [name, worlds, allow, created]
      properties:
        name: {type: string}
        worlds: {$ref: "#/components/schemas/Names"}
        allow: {$ref: "#/components/schemas/Names"}
        created: {type: string, format: date-time}
    Secret:
      type: object
      required: [name, token]
      properties: {name: {type: string}, token: {type: string}}
    Revoked:
      type: object
      required: [name, revoked]
      properties: {name: {type: string}, revoked: {type: boolean}}
    Snapshot:
      type: object
      required: [world, tick, taken]
      properties: {world: {type: string}, tick: {$ref: "#/components/schemas/Tick"}, taken: {type: boolean}}
    Dropped:
      type: object
      required: [world, dropped]
      properties: {world: {type: string}, dropped: {type: boolean}}
    Compacted:
      type: object
      required: [world, commits, events]
      properties: {world: {type: string}, commits: {$ref: "#/components/schemas/Count"}, events: {$ref: "#/components/schemas/Count"}}
    Thinned:
      type: object
      required: [world, commits, events, held_by, dry_run]
      properties:
        world: {type: string}
        commits: {$ref: "#/components/schemas/Count"}
        events: {$ref: "#/components/schemas/Count"}
        held_by: {type: string, nullable: true, description: The read model that stopped it short.}
        dry_run: {type: boolean}
    Stretches:
      type: array
      description: The thinned ranges of ticks. Absent if there are none.
      items:
        type: object
        required: [from, to, every, keep_components]
        properties:
          from: {$ref: "#/components/schemas/Tick"}
          to: {$ref: "#/components/schemas/Tick"}
          every: {type: string, nullable: true, description: Null where only tagged states are left.}
          keep_components: {type: array, items: {type: string}}
    Policy:
      type: object
      required: [pattern, tiers, compact_after, keep_components]
      properties:
        pattern: {type: string}
        tiers: {type: string}
        compact_after: {type: string}
        keep_components: {type: array, items: {type: string}}
    Maintained:
      type: object
      required: [world, policy, commits, events, packed_events, held_by, dry_run]
      properties:
        world: {type: string}
        policy: {type: string, description: Its pattern.}
        commits: {$ref: "#/components/schemas/Count"}
        events: {$ref: "#/components/schemas/Count"}
        packed_events: {$ref: "#/components/schemas/Count"}
        held_by: {type: string, nullable: true, description: The read model that keeps more than the policy does.}
        dry_run: {type: boolean}
        steady_bytes: {type: integer, format: int64, description: A dry run's estimate of the size once the tiers that end are full.}
        bytes_per_day: {type: integer, format: int64, description: And of what a tier that lasts for ever adds.}
        failure: {type: string, description: Why this world was not finished.}
    Erased:
      type: object
      required: [world, commits, events, first, last, in_head, audit, transfers, resumed, projected, read_models, warnings, dry_run]
      properties:
        world: {type: string}
        commits: {type: integer}
        events: {type: integer}
        first: {type: integer, nullable: true}
        last: {type: integer, nullable: true}
        in_head: {type: boolean}
        audit: {type: integer, description: Entries that held the data.}
        transfers: {type: integer, description: Transfers under way that held it.}
        resumed: {type: boolean, description: An earlier erase was unfinished.}
        projected: {type: array, items: {type: string}, description: SQL schemas that the erase rebuilds.}
        read_models: {type: array, items: {type: string}, description: "Your own, which you must rebuild."}
        warnings: {type: array, items: {type: string}}
        dry_run: {type: boolean}
    Pruned:
      type: object
      required: [world, first, commits, events, held_by, dry_run]
      properties:
        world: {type: string}
        first: {$ref: "#/components/schemas/MaybeTick"}
        commits: {$ref: "#/components/schemas/Count"}
        events: {$ref: "#/components/schemas/Count"}
        held_by: {type: string, nullable: true, description: The tag or read model that stopped it short.}
        dry_run: {type: boolean}
    Verified:
      type: object
      required: [world, ok, commits, events, snapshots, problems, dangling]
      properties:
        world: {type: string}
        ok: {type: boolean}
        commits: {$ref: "#/components/schemas/Count"}
        events: {$ref: "#/components/schemas/Count"}
        snapshots: {$ref: "#/components/schemas/Count"}
        problems: {type: array, items: {$ref: "#/components/schemas/Problem"}}
        warnings: {type: array, items: {$ref: "#/components/schemas/Problem"}, description: "Commits whose times cannot be right. Absent if there are none."}
        dangling:
          type: array
          items:
            type: object
            required: [entity, component, target]
            properties: {entity: {$ref: "#/components/schemas/Entity"}, component: {type: string}, target: {type: string}}
    Problem:
      type: object
      required: [tick, message, repaired]
      properties: {tick: {$ref: "#/components/schemas/Tick"}, message: {type: string}, repaired: {type: boolean}}
    Tag:
      type: object
      required: [name, tick]
      properties: {name: {type: string}, tick: {$ref: "#/components/schemas/Tick"}}
    Record:
      type: object
      required: [tick, time, version, entity, component, data, actor]
      properties:
        tick: {$ref: "#/components/schemas/Tick"}
        time: {type: string, format: date-time}
        version: {type: integer}
        entity: {$ref: "#/components/schemas/Entity"}
        component: {type: string}
        data: {$ref: "#/components/schemas/Value"}
        actor: {type: string, nullable: true}
    Found:
      type: object
      required: [tick, time, events]
      properties:
        tick: {type: integer, format: int64}
        time: {type: string, format: date-time}
        events: {type: array, description: "The tick's selected events, in the head's version.", items: {$ref: "#/components/schemas/Record"}}
    Change:
      type: object
      required: [entity, component, before, after]
      properties:
        entity: {$ref: "#/components/schemas/Entity"}
        component: {type: string}
        before: {$ref: "#/components/schemas/Value"}
        after: {$ref: "#/components/schemas/Value"}
    Activity:
      type: object
      required: [from, to, spacing, buckets, marks]
      properties:
        from: {$ref: "#/components/schemas/Tick"}
        to: {$ref: "#/components/schemas/Tick"}
        thinned: {$ref: "#/components/schemas/Stretches"}
        spacing: {type: integer, format: int64, description: The usual number of ticks between commits.}
        buckets:
          type: array
          items:
            type: object
            required: [from, to, events]
            properties:
              from: {$ref: "#/components/schemas/Tick"}
              to: {$ref: "#/components/schemas/Tick"}
              events: {$ref: "#/components/schemas/Count"}
        marks:
          type: array
          items:
            type: object
            required: [tick, kind, version]
            properties: {tick: {$ref: "#/components/schemas/Tick"}, kind: {$ref: "#/components/schemas/Kind"}, version: {type: integer}, who: {type: string}, reason: {type: string}}
