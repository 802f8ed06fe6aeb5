// What the map shows: a sprite for each entity that has coordinates, kept up to date delta by delta.

import { plain, scalars, typeOf } from "./json.js";
import { RESOURCES } from "./state.js";
import { Survey } from "./survey.js";

const PALETTE = ["#5cc8ff", "#ff8a65", "#6fdca0", "#c9a2ff", "#ffd166", "#ff7eb6", "#4fd6d0", "#b5d95c", "#8fa2ff", "#d9b38c"];
/** For things that are on no side, when others are. */
const MUTED = ["#5d8f74", "#c2a561", "#8d84b8", "#a8816b", "#6b93ad", "#a9748f"];
const NAMED = { red: "#ff6b76", blue: "#5cb0ff", green: "#6fdca0", yellow: "#ffd166", orange: "#ff9f5a", purple: "#c9a2ff" };
const NEUTRAL = "#93a1b5";
const SHAPES = ["circle", "square", "triangle", "diamond", "ring", "cross"];
/** From low to high. */
export const RAMP = ["#4a58b5", "#3f78c4", "#3596c4", "#35b1b3", "#52c796", "#8bd673", "#c9de58", "#ffdf5c"];
const GROUND_RAMP = ["#141c29", "#172331", "#1b2b3a", "#1f3344", "#253e51", "#2c4a5f", "#34576e", "#3d657e"];

export const BY_SIDE = "side";
export const BY_KIND = "kind";

/** Hands out shapes, each name keeping the one it first got. */
class Dealer extends Map {
  constructor(deck) {
    super();
    this.deck = deck;
  }

  deal(name) {
    if (!this.has(name)) this.set(name, this.deck[this.size % this.deck.length]);
    return this.get(name);
  }
}

const hash = (name) => [...name].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 1_000_003, 0);

/**
 * A Map from each name to a colour. It depends on the names alone, so that a link looks the same to everyone.
 * A name has a colour of its own choosing, or the next that is free, so few change as others come and go.
 */
function colourByName(names, colours) {
  const chosen = new Map();
  const taken = new Set();
  for (const name of names.sort()) {
    let at = hash(name) % colours.length;
    while (names.length <= colours.length && taken.has(at)) at = (at + 1) % colours.length;
    taken.add(at);
    chosen.set(name, colours[at]);
  }
  return chosen;
}

/** The range of the numbers seen so far. */
class Range {
  low = Infinity;
  high = -Infinity;

  include(n) {
    if (!Number.isFinite(n)) return;
    this.low = Math.min(this.low, n);
    this.high = Math.max(this.high, n);
  }

  pick(ramp, n) {
    const share = this.high > this.low ? (n - this.low) / (this.high - this.low) : 0.5;
    return ramp[Math.min(ramp.length - 1, Math.floor(share * ramp.length))] ?? ramp[0];
  }
}

export class Scene {
  /** A Map from id to {id, x, y, fromX, fromY, moved, kind, group, amount, quantity}. */
  sprites = new Map();
  survey;
  /** The Source of coordinates in use, if there is any. */
  source;
  /** BY_SIDE, BY_KIND or a Field's id. */
  colouring;
  /** The extent of every position seen, which only grows, so that the view holds still. */
  bounds;
  /** Whether every position seen is a cell of a small board. */
  board = false;
  /** The range of the field that colours entities, when it is a quantity. */
  scale;
  /** Counts deltas. A sprite glides only if its `moved` is the current count. */
  beat = 0;

  #state;
  #choice = {};
  #field;
  #version;
  /** Each group's colour, or undefined if the groups may have changed. */
  #colours;
  #shapes;
  /** The kinds of which some entity is on a side. */
  #sided = new Set();
  /** Kinds drawn as the board's ground, each with the Range of its amounts. */
  #ground = new Map();
  #surveyed = new Set();

  constructor(state) {
    this.#state = state;
    this.forget();
    state.watch(this);
  }

  /** Drops all that was learnt about the previous world. */
  forget() {
    this.#choice = {};
    this.source = this.colouring = undefined;
    this.#surveyed.clear();
    this.#shapes = new Dealer(SHAPES);
    this.reset();
  }

  /** Overrides the source or the colouring, by id. */
  choose(choice) {
    Object.assign(this.#choice, choice);
    this.reset();
  }

  reset() {
    const { entities, commit } = this.#state;
    const survey = (this.survey = new Survey(this.#state));
    const source = survey.sources.find(({ id }) => id === this.#choice.source) ?? survey.sources[0];
    // A new version may have changed the units.
    if (!this.source || source?.id !== this.source.id || commit?.version !== this.#version) {
      this.bounds = { x: new Range(), y: new Range() };
      this.board = true;
    }
    this.source = source;
    this.#version = commit?.version;

    this.#field = survey.fields.find(({ id }) => id === this.#choice.colouring);
    this.colouring = this.#field?.id ?? (this.#choice.colouring === BY_KIND ? BY_KIND : BY_SIDE);
    this.#colours = undefined;
    this.scale = this.#field && this.#isQuantity(this.#field) ? new Range() : undefined;

    this.sprites.clear();
    this.#ground.clear();
    this.#sided.clear();
    for (const id of entities.keys()) this.#update(id);
    this.#findGround();
    const figures = this.census().kinds.map(([kind]) => kind).filter((kind) => !this.#ground.has(kind));
    for (const kind of [...figures.filter((each) => this.#sided.has(each)), ...figures]) this.#shapes.deal(kind);
  }

  changed(events) {
    this.beat++;
    this.#colours = undefined;
    const touched = new Set();
    let unknown = this.#state.commit.version !== this.#version;
    for (const { entity, component } of events) {
      touched.add(entity);
      if (entity === RESOURCES || this.survey.knows(component) || this.#surveyed.has(component)) continue;
      this.#surveyed.add(component);
      unknown = true;
    }
    if (unknown) this.reset();
    else for (const id of touched) this.#update(id);
  }

  /** How many sprites there are of each kind (most first) and of each colour group. */
  census() {
    const kinds = new Map();
    const groups = new Map();
    for (const { kind, group } of this.sprites.values()) {
      kinds.set(kind, (kinds.get(kind) ?? 0) + 1);
      if (group !== undefined && !this.isGround(kind)) groups.set(group, (groups.get(group) ?? 0) + 1);
    }
    return { kinds: [...kinds].sort((a, b) => b[1] - a[1]), groups };
  }

  isGround(kind) {
    return this.board && this.#ground.has(kind);
  }

  shapeOf(kind) {
    return this.isGround(kind) ? "tile" : this.#shapes.deal(kind);
  }

  groupColour(group) {
    if (Object.hasOwn(NAMED, group)) return NAMED[group];
    this.#colours ??= this.#colourGroups();
    return this.#colours.get(group) ?? NEUTRAL;
  }

  #colourGroups() {
    const [sides, kinds] = [new Set(), new Set()];
    for (const { kind, group } of this.sprites.values()) {
      if (group === undefined || Object.hasOwn(NAMED, group) || this.isGround(kind)) continue;
      (this.colouring === BY_SIDE && group === kind ? kinds : sides).add(group);
    }
    const sided = this.colouring === BY_SIDE && [...this.sprites.values()].some(({ kind, group }) => group !== kind);
    return new Map([...colourByName([...kinds], sided ? MUTED : PALETTE), ...colourByName([...sides], PALETTE)]);
  }

  colourOf({ kind, group, amount, quantity }) {
    if (quantity !== undefined) return this.scale.pick(RAMP, quantity);
    if (this.isGround(kind)) return this.#ground.get(kind).pick(GROUND_RAMP, amount);
    return group === undefined ? NEUTRAL : this.groupColour(group);
  }

  #isQuantity(field) {
    const distinct = new Set();
    for (const components of this.#state.entities.values()) {
      const text = field.read(components);
      if (text !== undefined && typeOf(text) === "number" && distinct.add(text).size > 4) return true;
    }
    return false;
  }

  // On a board, a numerous kind that belongs to no side, beside others that do, is the terrain.
  #findGround() {
    if (!this.board || this.#sided.size === 0) return;
    for (const [kind, count] of this.census().kinds) if (count >= 12 && !this.#sided.has(kind)) this.#ground.set(kind, new Range());
    for (const { id, kind } of this.sprites.values()) if (this.#ground.has(kind)) this.#update(id);
  }

  #update(id) {
    const components = this.#state.entities.get(id);
    const point = id === RESOURCES ? undefined : this.source?.read(components);
    if (!point) {
      this.sprites.delete(id);
      return;
    }
    const [x, y] = point;
    let sprite = this.sprites.get(id);
    if (!sprite) {
      sprite = { id, x, y, fromX: x, fromY: y, moved: -1, kind: "", group: undefined, amount: undefined, quantity: undefined };
      this.sprites.set(id, sprite);
    }
    if (x !== sprite.x || y !== sprite.y) this.#move(sprite, x, y);
    this.bounds.x.include(x);
    this.bounds.y.include(y);
    this.board &&= Number.isInteger(x) && Number.isInteger(y) && this.#extent() <= 128;
    this.#classify(sprite, components);
  }

  #extent() {
    const { x, y } = this.bounds;
    return Math.max(x.high - x.low, y.high - y.low);
  }

  #move(sprite, x, y) {
    // A jump across most of the map is a teleport or a wrap round the edge, not a walk.
    const walked = Math.hypot(x - sprite.x, y - sprite.y) <= Math.max(2, this.#extent() / 2);
    sprite.fromX = sprite.x;
    sprite.fromY = sprite.y;
    sprite.x = x;
    sprite.y = y;
    sprite.moved = walked ? this.beat : -1;
  }

  #classify(sprite, components) {
    sprite.kind = this.survey.kindOf(sprite.id, components, this.source);
    sprite.group = sprite.quantity = undefined;
    if (this.#ground.has(sprite.kind)) {
      sprite.amount = [...scalars(components.get(sprite.kind) ?? "{}", 1)].map(([, text]) => Number(text)).find(Number.isFinite);
      this.#ground.get(sprite.kind).include(sprite.amount);
    }
    const side = this.survey.sideOf(components);
    if (side !== undefined) this.#sided.add(sprite.kind);
    const text = this.#field?.read(components);
    if (!this.#field) {
      sprite.group = (this.colouring === BY_SIDE ? side : undefined) ?? sprite.kind;
    } else if (!this.scale) {
      sprite.group = text && plain(text);
    } else if (Number.isFinite(Number(text))) {
      sprite.quantity = Number(text);
      this.scale.include(sprite.quantity);
    }
  }
}
