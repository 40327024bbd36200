"use strict";
// The charts are static SVG. This script adds export, tooltips, the log scale and peer selection.

const PNG_SCALE = 3;
const OBJECT_URL_LIFETIME_MS = 60000;

function downloadBlob(blob, fileName) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(blob);
  link.download = fileName;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), OBJECT_URL_LIFETIME_MS);
}

async function rasterizeSvg(svg, svgBlob) {
  const image = new Image();
  image.src = URL.createObjectURL(svgBlob);
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = svg.width.baseVal.value * PNG_SCALE;
  canvas.height = svg.height.baseVal.value * PNG_SCALE;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

async function saveFigure(figure, format) {
  const svg = figure.querySelector("template").content.querySelector("svg").cloneNode(true);
  const images = figure.querySelectorAll(".image:not([hidden]) > svg");
  svg.querySelectorAll(".slot").forEach((slot, index) => slot.append(images[index].cloneNode(true)));
  const svgBlob = new Blob([new XMLSerializer().serializeToString(svg)], { type: "image/svg+xml" });
  const blob = format === "png" ? await rasterizeSvg(svg, svgBlob) : svgBlob;
  downloadBlob(blob, `${figure.dataset.stem}.${format}`);
}

function updateTooltip(event) {
  const tooltip = document.querySelector(".tooltip");
  const mark = event.target.closest(".role-mark > [aria-label]");
  tooltip.hidden = !mark;
  if (!mark) return;
  tooltip.textContent = mark.getAttribute("aria-label");
  tooltip.style.left = `${Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 20)}px`;
  tooltip.style.top = `${event.clientY + 16}px`;
}

function toggleScale(button) {
  button.ariaPressed = String(button.ariaPressed !== "true");
  for (const panels of button.closest("figure").querySelectorAll(".panels")) {
    panels.hidden = !panels.hidden;
  }
}

function enablePeerSelection(figure) {
  const { peers, markers } = JSON.parse(figure.querySelector("script").textContent);
  const select = figure.querySelector("select");
  const panels = [...figure.querySelectorAll(".panel")];

  function selectPeer(peerIndex) {
    const peer = peers[peerIndex];
    select.selectedIndex = peerIndex;
    panels.forEach((panel, stageIndex) => {
      const { paths, lines } = peer.stages[stageIndex];
      for (const [part, path] of Object.entries({ ...(peer.markers ?? markers), ...paths })) {
        panel.querySelector(`[data-part="${part}"]`).setAttribute("d", path);
      }
      panel.querySelector(".background").setAttribute("display", peer.point ? "inline" : "none");
      panel.querySelectorAll(".line").forEach((line, index) => (line.textContent = lines[index]));
    });
  }

  function selectNearestPeer(panel, event) {
    if (!peers[select.selectedIndex].point) return; // the main view is not displayed
    const pointer = new DOMPoint(event.clientX, event.clientY);
    const { x, y } = pointer.matrixTransform(panel.getScreenCTM().inverse());
    const distances = peers.map(({ point }) =>
      point ? Math.hypot(point[0] - x, point[1] - y) : Number.MAX_VALUE,
    );
    selectPeer(distances.indexOf(Math.min(...distances)));
  }

  select.addEventListener("change", () => selectPeer(select.selectedIndex));
  for (const panel of panels) {
    panel.addEventListener("click", (event) => selectNearestPeer(panel, event));
  }
  for (const button of document.querySelectorAll("[data-peer]")) {
    button.addEventListener("click", () => {
      selectPeer(peers.findIndex((peer) => peer.id === Number(button.dataset.peer)));
      select.focus({ preventScroll: true });
      figure.scrollIntoView();
    });
  }
}

for (const button of document.querySelectorAll(".scale")) {
  button.addEventListener("click", () => toggleScale(button));
}
for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", () => saveFigure(button.closest("figure"), button.dataset.save));
}
document.querySelectorAll(".overlay").forEach(enablePeerSelection);
document.body.addEventListener("pointerover", updateTooltip);
