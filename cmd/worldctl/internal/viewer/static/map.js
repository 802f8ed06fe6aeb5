// The 2D map: a camera over the scene, with panning, zooming and picking.

import { $, Surface, rounded, shorten, themed } from "./dom.js";
import { trace } from "./shapes.js";
import { countUpTo, roundStep } from "./ticks.js";

const MARGIN = 36;
/** With more sprites than this in view, they are drawn as plain squares, which is several times faster. */
const CROWD = 2500;
/** Entities of a kind that has no more than this in view are named on the map, space allowing. */
const FEW = 4;
const TRAIL_LENGTH = 80;

export class MapView {
  #app;
  #surface;
  /** The point at the centre and the pixels to a unit, once the user has moved the view. Until then it fits the scene. */
  #camera;
  #view = { x: 0, y: 0, zoom: 1 };
  #up = 1;
  #progress = 1;
  #pointer;

  constructor(app) {
    this.#app = app;
    const canvas = $("map");
    this.#surface = new Surface(canvas, app.redraw);
    let drag;
    canvas.addEventListener("pointerdown", (event) => {
      canvas.setPointerCapture(event.pointerId);
      drag = { x: event.offsetX, y: event.offsetY, view: this.#view, moved: false };
    });
    canvas.addEventListener("pointermove", ({ offsetX: x, offsetY: y }) => {
      this.#pointer = drag ? undefined : { x, y };
      if (drag && (drag.moved ||= Math.hypot(x - drag.x, y - drag.y) > 4)) {
        const { view } = drag;
        this.#camera = { ...view, x: view.x - (x - drag.x) / view.zoom, y: view.y + (this.#up * (y - drag.y)) / view.zoom };
      }
      app.redraw();
    });
    canvas.addEventListener("pointerup", (event) => {
      if (drag && !drag.moved) app.select(this.#pick(event.offsetX, event.offsetY)?.id);
    });
    canvas.addEventListener("lostpointercapture", () => (drag = undefined));
    canvas.addEventListener("pointerleave", () => {
      this.#pointer = undefined;
      app.redraw();
    });
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.#zoomAbout(event.offsetX, event.offsetY, Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.0015)));
    }, { passive: false });
    $("map-fit").addEventListener("click", () => this.fit());
    $("map-flip").addEventListener("click", () => {
      this.#up = -this.#up;
      $("map-flip").ariaPressed = this.#up < 0;
      app.redraw();
    });
  }

  fit() {
    this.#camera = undefined;
    this.#app.redraw();
  }

  /** Draws a frame, and returns whether anything is still gliding. */
  draw(now) {
    const { scene, player } = this.#app;
    const pen = this.#surface.begin();
    const { start, length } = player.glide;
    this.#progress = length > 0 ? Math.min(1, Math.max(0, (now - start) / length)) : 1;
    if (scene.sprites.size > 0) {
      this.#view = this.#camera ?? this.#fitted();
      this.#drawGrid(pen);
      this.#drawSprites(pen);
      this.#drawSelection(pen);
    }
    this.#showTip();
    return this.#progress < 1;
  }

  #fitted() {
    const { bounds: { x, y }, board } = this.#app.scene;
    const { width, height } = this.#surface;
    const room = (pixels, { low, high }) => Math.max(1, pixels - 2 * MARGIN) / (high - low + Number(board));
    const zoom = Math.min(room(width, x), room(height, y), board ? 64 : Infinity);
    return { x: x.low / 2 + x.high / 2, y: y.low / 2 + y.high / 2, zoom: Number.isFinite(zoom) && zoom > 0 ? zoom : 1 };
  }

  #zoomAbout(px, py, factor) {
    const { x, y, zoom } = this.#view;
    const shift = (1 - 1 / factor) / zoom;
    const { width, height } = this.#surface;
    this.#view = this.#camera = { x: x + (px - width / 2) * shift, y: y - this.#up * (py - height / 2) * shift, zoom: zoom * factor };
    this.#app.redraw();
  }

  #pixelX(x) {
    return this.#surface.width / 2 + (x - this.#view.x) * this.#view.zoom;
  }

  #pixelY(y) {
    return this.#surface.height / 2 - this.#up * (y - this.#view.y) * this.#view.zoom;
  }

  /** Where a sprite is on the canvas, part of the way through its last move. */
  #locate({ x, y, fromX, fromY, moved }) {
    const left = moved === this.#app.scene.beat ? 1 - this.#progress : 0;
    return [this.#pixelX(x + (fromX - x) * left), this.#pixelY(y + (fromY - y) * left)];
  }

  #radius() {
    const { scene } = this.#app;
    if (scene.board) return Math.max(1.5, 0.33 * this.#view.zoom);
    const magnified = Math.sqrt(this.#view.zoom / this.#fitted().zoom);
    return Math.min(12, Math.max(1, Math.min(6, 110 / Math.sqrt(scene.sprites.size)) * magnified));
  }

  #drawGrid(pen) {
    const { width, height } = this.#surface;
    const { x, y, zoom } = this.#view;
    const step = roundStep(Math.max(80 / zoom, Number(this.#app.scene.board)));
    const lines = (centre, pixels) => {
      const first = Math.ceil((centre - pixels / 2 / zoom) / step);
      return Array.from({ length: Math.min(100, Math.ceil(pixels / zoom / step)) }, (_, i) => (first + i) * step);
    };
    const columns = lines(x, width).map((at) => [rounded(at), Math.round(this.#pixelX(at))]);
    const rows = lines(y, height).map((at) => [rounded(at), Math.round(this.#pixelY(at))]);
    pen.fillStyle = themed("grid");
    for (const [, px] of columns) pen.fillRect(px, 0, 1, height);
    for (const [, py] of rows) pen.fillRect(0, py, width, 1);
    pen.fillStyle = themed("dim");
    pen.globalAlpha = 0.6;
    for (const [label, px] of columns) if (px > 40) pen.fillText(label, px + 4, height - 5);
    for (const [label, py] of rows) if (py > 14 && py < height - 16) pen.fillText(label, 6, py - 4);
    pen.globalAlpha = 1;
  }

  // Sprites are batched by kind and colour, since changing the pen costs more than drawing one.
  #drawSprites(pen) {
    const { scene, matches } = this.#app;
    const { width, height } = this.#surface;
    const radius = this.#radius();
    const reach = Math.max(2 * radius, scene.board ? this.#view.zoom : 0);
    const layers = new Map();
    let visible = 0;
    for (const sprite of scene.sprites.values()) {
      const [x, y] = this.#locate(sprite);
      if (x < -reach || y < -reach || x > width + reach || y > height + reach) continue;
      let layer = layers.get(sprite.kind);
      if (!layer) layers.set(sprite.kind, (layer = { shape: scene.shapeOf(sprite.kind), size: 0, batches: new Map(), few: [] }));
      const colour = matches && !matches.has(sprite.id) ? themed(layer.shape === "tile" ? "grid" : "bar") : scene.colourOf(sprite);
      if (!layer.batches.has(colour)) layer.batches.set(colour, []);
      layer.batches.get(colour).push(x, y);
      if (layer.size++ < FEW) layer.few.push(sprite);
      visible++;
    }

    const depth = ({ shape, size }) => (shape === "tile" ? Number.MAX_SAFE_INTEGER : size);
    for (const { shape, batches } of [...layers.values()].sort((a, b) => depth(b) - depth(a))) {
      const r = shape === "tile" ? Math.max(0.5, this.#view.zoom / 2 - 0.5) : radius;
      for (const [colour, points] of batches) {
        pen.fillStyle = colour;
        if (shape === "tile" || visible > CROWD) {
          for (let i = 0; i < points.length; i += 2) pen.fillRect(points[i] - r, points[i + 1] - r, 2 * r, 2 * r);
          continue;
        }
        pen.beginPath();
        for (let i = 0; i < points.length; i += 2) trace(pen, shape, points[i], points[i + 1], r);
        if (r > 3) {
          pen.strokeStyle = themed("ground");
          pen.lineWidth = 2;
          pen.stroke();
        }
        pen.fill();
      }
    }
    if (!scene.board) this.#drawNames(pen, [...layers.values()].flatMap(({ size, few }) => (size <= FEW ? few : [])), radius);
  }

  #drawNames(pen, sprites, radius) {
    const taken = [];
    pen.fillStyle = themed("dim");
    pen.textAlign = "center";
    for (const sprite of sprites.slice(0, 40)) {
      const [x, y] = this.#locate(sprite);
      const label = shorten(sprite.id, 16);
      const half = pen.measureText(label).width / 2 + 2;
      if (sprite.id === this.#app.selected || taken.some((other) => Math.abs(other.y - y) < 12 && Math.abs(other.x - x) < other.half + half)) continue;
      taken.push({ x, y, half });
      pen.fillText(label, x, y + radius + 14);
    }
    pen.textAlign = "start";
  }

  #drawSelection(pen) {
    const sprite = this.#app.scene.sprites.get(this.#app.selected);
    if (!sprite) return;
    const [x, y] = this.#locate(sprite);
    const radius = this.#radius() * 1.25 + 4;
    this.#drawTrail(pen, x, y, this.#app.scene.colourOf(sprite));
    pen.strokeStyle = themed("text");
    pen.lineWidth = 1.5;
    pen.beginPath();
    trace(pen, "circle", x, y, radius);
    pen.stroke();
    const label = shorten(sprite.id, 40);
    pen.fillStyle = themed("raised");
    pen.beginPath();
    pen.roundRect(x + radius + 4, y - 9, pen.measureText(label).width + 10, 18, 4);
    pen.fill();
    pen.fillStyle = themed("text");
    pen.fillText(label, x + radius + 9, y + 4);
  }

  // The way the selected entity came, fading with age, back to its last teleport or change of version.
  #drawTrail(pen, x, y, colour) {
    const { history, player, scene } = this.#app;
    if (history.failing && !history.covers(player.tick)) return;
    const trail = history.trail(scene.source);
    const end = countUpTo(trail, player.tick) - Number(this.#progress < 1 && player.direction >= 0);
    const longest = Math.max(scene.bounds.x.high - scene.bounds.x.low, scene.bounds.y.high - scene.bounds.y.low, 4) * this.#view.zoom / 2;
    pen.strokeStyle = colour;
    pen.lineWidth = 2;
    for (let age = 0; age < Math.min(end, TRAIL_LENGTH); age++) {
      const { point, version } = trail[end - 1 - age];
      if (!point || version !== player.state.commit.version) break;
      const [px, py] = [this.#pixelX(point[0]), this.#pixelY(point[1])];
      if (Math.hypot(px - x, py - y) > longest) break;
      pen.globalAlpha = 0.7 * (1 - age / TRAIL_LENGTH);
      pen.beginPath();
      pen.moveTo(x, y);
      pen.lineTo((x = px), (y = py));
      pen.stroke();
    }
    pen.globalAlpha = 1;
  }

  /** The sprite nearest a pixel, if one is close. Anything standing on the ground wins over the ground. */
  #pick(px, py) {
    const { scene } = this.#app;
    const reach = Math.max(8, this.#radius() + 3);
    let best;
    let least = Infinity;
    for (const sprite of scene.sprites.values()) {
      const [x, y] = this.#locate(sprite);
      const distance = Math.max(Math.abs(x - px), Math.abs(y - py));
      const ground = scene.isGround(sprite.kind);
      const score = distance + (ground ? reach + 1 : 0);
      if (distance <= (ground ? this.#view.zoom / 2 : reach) && score < least) [best, least] = [sprite, score];
    }
    return best;
  }

  #showTip() {
    const tip = $("map-tip");
    const sprite = this.#pointer && this.#pick(this.#pointer.x, this.#pointer.y);
    tip.hidden = !sprite;
    $("map").classList.toggle("over", Boolean(sprite));
    if (!sprite) return;
    const { x, y } = this.#pointer;
    tip.textContent = `${shorten(sprite.id, 60)}\n${shorten(sprite.kind, 30)} at ${rounded(sprite.x)}, ${rounded(sprite.y)}`;
    tip.style.left = `${Math.min(x + 14, this.#surface.width - tip.offsetWidth)}px`;
    tip.style.top = `${Math.min(y + 14, this.#surface.height - tip.offsetHeight)}px`;
  }
}
