// SPDX-License-Identifier: Apache-2.0
// A page of one file cannot fetch modules, so this gives each embedded one an address of its own.
{
  const imports = {};
  for (const { dataset, textContent } of document.querySelectorAll("script[data-module]")) {
    const source = `${textContent}\n//# sourceURL=${dataset.module}`;
    imports[`page/${dataset.module}`] = `data:text/javascript;charset=utf-8,${encodeURIComponent(source)}`;
  }
  const map = document.createElement("script");
  map.type = "importmap";
  map.textContent = JSON.stringify({ imports });
  document.head.append(map);
}
