--- Pure helpers for text.
local M = {}

local SEQUENCES = {
  "^[\194-\223][\128-\191]",
  "^\224[\160-\191][\128-\191]",
  "^[\225-\236\238\239][\128-\191][\128-\191]",
  "^\237[\128-\159][\128-\191]",
  "^\240[\144-\191][\128-\191][\128-\191]",
  "^[\241-\243][\128-\191][\128-\191][\128-\191]",
  "^\244[\128-\143][\128-\191][\128-\191]",
}

local function first_invalid(text, from)
  local at = text:find("[\128-\255]", from)
  while at do
    local last
    for _, sequence in ipairs(SEQUENCES) do
      last = last or select(2, text:find(sequence, at))
    end
    if not last then
      return at
    end
    at = text:find("[\128-\255]", last + 1)
  end
end

function M.is_utf8(text)
  return not first_invalid(text, 1)
end

--- Replaces the bytes that JSON cannot carry.
function M.to_utf8(text)
  local pieces, from = {}, 1
  local at = first_invalid(text, from)
  while at do
    table.insert(pieces, text:sub(from, at - 1) .. "\239\191\189")
    from = at + 1
    at = first_invalid(text, from)
  end
  return table.concat(pieces) .. text:sub(from)
end

function M.lines(text)
  return vim.split((text:gsub("\r\n", "\n"):gsub("\n$", "")), "\n", { plain = true })
end

--- The lines as a terminal would leave them: without colours, and with a progress bar's last state.
function M.terminal_lines(text)
  local lines = M.lines((text:gsub("\27%[[0-?]*[ -/]*[@-~]", ""):gsub("\27%][^\7\27]*[\7\27]\\?", "")))
  for index, line in ipairs(lines) do
    if line:find("\r", 1, true) then
      lines[index] = line:match("^.*\r([^\r]+)") or line:match("^[^\r]*")
    end
  end
  return lines
end

--- About the last `bytes` bytes, starting at a whole character.
function M.tail(text, bytes)
  return #text <= bytes and text or (text:sub(-bytes):gsub("^[\128-\191]+", ""))
end

--- One line of at most `width` cells.
function M.brief(text, width)
  local line = vim.trim((text:sub(1, width * 8):gsub("[%s%c]+", " ")))
  if vim.api.nvim_strwidth(line) <= width then
    return line
  end
  line = vim.fn.strcharpart(line, 0, width - 1)
  while vim.api.nvim_strwidth(line) >= width and line ~= "" do
    line = vim.fn.strcharpart(line, 0, vim.fn.strchars(line) - 1)
  end
  return line .. "…"
end

--- For a winbar or a statusline, in which `%` starts an item.
function M.for_bar(text)
  return (text:gsub("%%", "%%%%"))
end

--- A prompt's text, or with none the names of its attachments.
function M.of_prompt(prompt)
  local names = vim.tbl_map(function(attached)
    return attached.name
  end, prompt.attachments or {})
  return prompt.text:find("%S") and prompt.text or table.concat(names, ", ")
end

function M.count(number, noun)
  return ("%d %s%s"):format(number, noun, number == 1 and "" or "s")
end

--- 950, 1.2k, 48k, 1M
function M.amount(number)
  if number < 1000 then
    return tostring(number)
  end
  local value, unit = number / 1000, "k"
  if number >= 999500 then
    value, unit = value / 1000, "M"
  end
  return (value < 10 and "%.1f" or "%.0f"):format(value):gsub("%.0$", "") .. unit
end

function M.dollars(cost)
  return (cost < 0.01 and "$%.4f" or "$%.2f"):format(cost)
end

--- How long ago a time of the daemon's was.
function M.age(milliseconds)
  local seconds = os.time() - milliseconds / 1000
  for _, unit in ipairs({ { 86400, "d" }, { 3600, "h" }, { 60, "min" } }) do
    if seconds >= unit[1] then
      return ("%d %s ago"):format(math.floor(seconds / unit[1]), unit[2])
    end
  end
  return "just now"
end

--- A path as short as it can be told inside `folder`.
function M.relative(path, folder)
  return folder and vim.startswith(path, folder .. "/") and path:sub(#folder + 2) or path
end

--- For a wait that ends then, in milliseconds since the epoch.
function M.trying_again(time)
  local seconds = math.ceil(time / 1000 - vim.uv.gettimeofday() - 0.5)
  local minutes = math.ceil(seconds / 60)
  if seconds < 60 then
    return seconds > 0 and ("Trying again in %d s"):format(seconds) or "Trying again"
  end
  local span = minutes < 60 and minutes .. " min" or ("%d h %d min"):format(minutes / 60, minutes % 60)
  return ("Trying again in %s, at %s"):format(span, os.date("%H:%M", math.floor(time / 1000)))
end

return M
