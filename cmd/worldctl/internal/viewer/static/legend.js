// The map's key, and its choices of coordinates and colours.

import { $, dot, el, rounded, setOptions, setText, shorten, themed } from "./dom.js";
import { BY_KIND, BY_SIDE, RAMP } from "./scene.js";
import { trace } from "./shapes.js";

const MOST_ENTRIES = 8;

function swatch(shape, colour) {
  const canvas = Object.assign(el("canvas"), { width: 28, height: 28 });
  const pen = canvas.getContext("2d");
  pen.fillStyle = colour;
  trace(pen, shape, 14, 14, 10);
  pen.fill();
  return canvas;
}

export class Legend {
  #app;

  constructor(app) {
    this.#app = app;
    const offer = (id, key) => $(id).addEventListener("change", () => {
      app.scene.choose({ [key]: $(id).value });
      if (key === "source") app.map.fit();
      app.refresh();
    });
    offer("map-source", "source");
    offer("map-colour", "colouring");
  }

  render() {
    const { scene } = this.#app;
    const { sources, fields } = scene.survey;
    const labelled = ({ id, label }) => [id, shorten(label, 60)];
    $("map-tools").hidden = sources.length === 0;
    setOptions($("map-source"), sources.map(labelled), scene.source?.id);
    setOptions($("map-colour"), [[BY_SIDE, "team or parent"], [BY_KIND, "kind"], ...fields.map(labelled)], scene.colouring);

    const excuse = this.#excuse();
    $("map-empty").hidden = !excuse;
    setText($("map-empty"), excuse);

    const { kinds, groups } = scene.census();
    const entries = kinds.slice(0, MOST_ENTRIES).map(([kind, count]) => {
      const colour = groups.delete(kind) ? scene.groupColour(kind) : themed(scene.isGround(kind) ? "bar" : "dim");
      return el("li", "", swatch(scene.shapeOf(kind), colour), `${shorten(kind, 30)} ${count.toLocaleString("en")}`);
    });
    for (const group of [...groups.keys()].sort().slice(0, MOST_ENTRIES)) {
      entries.push(el("li", "", dot(scene.groupColour(group)), shorten(group, 30)));
    }
    if (scene.scale?.low <= scene.scale?.high) {
      const ramp = el("span", "ramp");
      ramp.style.background = `linear-gradient(to right, ${RAMP})`;
      entries.push(el("li", "", rounded(scene.scale.low), ramp, rounded(scene.scale.high)));
    }
    $("legend").replaceChildren(...entries);
  }

  /** Why the map is blank, or "". */
  #excuse() {
    const { scene, player, worlds } = this.#app;
    if (worlds?.length === 0) return "There are no worlds yet.\nRun “worldctl demo”, or import a recording, and it will appear here.";
    if (player.world && player.world.head === undefined) return "This world has no ticks yet.";
    if (player.tick === undefined || scene.sprites.size > 0) return "";
    return "Nothing to map at this tick: no component has numbers x and y.\nThe list, the inspector and the diff work without them.";
  }
}
