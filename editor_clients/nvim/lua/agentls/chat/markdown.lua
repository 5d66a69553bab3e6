--- Cuts a growing Markdown text into blocks, so that a frame parses and draws only the last one.
local Block = require("agentls.chat.block")
local tables = require("agentls.chat.tables")
local view = require("agentls.chat.view")

local M = {}

local MOST_LINES = 30

--- The line that opened the code fence that is still open after `line`.
local function fence_after(line, fence)
  local marker = line:match("^%s*(```+)[^`]*$") or line:match("^%s*(~~~+)")
  if not fence then
    return marker and line or nil
  end
  local closes = marker and vim.trim(line) == marker and vim.startswith(marker, fence:match("`+") or fence:match("~+"))
  return not closes and fence or nil
end

local function block_of(key, lines, opening_fence, continues)
  local block, fence, rows = Block.new(key, { continues = continues }), opening_fence, {}
  local function end_table()
    for _, row in ipairs(tables.aligned(rows, view.width())) do
      block:add({ { row } })
    end
    rows = {}
  end
  for _, line in ipairs(lines) do
    local was_fenced = fence
    fence = fence_after(line, fence)
    if not fence and line:find("^|") then
      table.insert(rows, line)
    else
      end_table()
      block:add({ { line } }, nil, (fence or was_fenced) and "AgentlsCode" or nil)
    end
  end
  end_table()
  block:colour(1, 0, "markdown", opening_fence)
  return block
end

---@param state? table what the last call for this text returned
---@return agentls.Block[] blocks, table state
function M.blocks(key, content, state)
  if not state or content:sub(1, #state.settled) ~= state.settled then
    state = { blocks = {}, settled = "" }
  end
  local lines, fence, done = {}, state.fence, #state.settled
  local function cut()
    return block_of(key .. ":" .. #state.blocks, lines, state.fence, #state.blocks > 0)
  end
  local first, last = content:find("%S") or 1, content:find("%S%s*$", math.max(done, #content - 200, 1)) or #content
  local at, after_blank = done > 0 and done + 1 or first, false
  while at <= last do
    local stop = content:find("\n", at, true) or #content + 1
    local line = content:sub(at, stop - 1):gsub("\r$", "")
    -- An indented line belongs to the list item above, and alone it would be taken for code.
    if #lines >= MOST_LINES or after_blank and not fence and line:find("^%S") then
      table.insert(state.blocks, cut())
      lines, state.fence, done = {}, fence, at - 1
    end
    table.insert(lines, line)
    fence, after_blank, at = fence_after(line, fence), line == "", stop + 1
  end
  if done > #state.settled then
    state.settled = content:sub(1, done)
  end
  local blocks = vim.list_slice(state.blocks)
  blocks[#blocks + 1] = #lines > 0 and content:find("%S") and cut() or nil
  return blocks, state
end

return M
