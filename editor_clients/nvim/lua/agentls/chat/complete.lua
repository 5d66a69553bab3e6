--- The menu for `@file` and `/command` in the prompt. The daemon fills it, and typing never waits for that.
local daemon = require("agentls.daemon")
local sessions = require("agentls.sessions")
local task = require("agentls.task")
local text = require("agentls.text")

local api = vim.api
local M = {}

local MAX_QUERY = 200

--- Where the cursor was when it last needed a menu, or had one closed. Only the reply for this very table is shown.
local latest = {} ---@type { at: table?, word: string? }

--- The word to complete at the end of `before`, which is all of the prompt up to the cursor.
---@return string?
function M.word(before)
  return before:match("^/%S*$") or (" " .. before):sub(-MAX_QUERY):match("[%s(%[{\"'](@%S*)$")
end

local function file_items(query)
  local params = { workspace = sessions.workspace(), sessionId = sessions.worktree_session(), query = query }
  return vim.tbl_map(function(file)
    return { word = file.mention, abbr = file.name, equal = 1 }
  end, daemon.call("file.search", params).items)
end

local function command_items(query)
  local commands = daemon.call("command.list", { workspace = sessions.workspace(), builtins = true }).items
  return vim.tbl_map(function(command)
    local word = "/" .. command.name
    local usage = command.argument and word .. " " .. command.argument
    return { word = word, abbr = usage, menu = text.brief(command.description, 50), equal = 1 }
  end, query == "" and commands or vim.fn.matchfuzzy(commands, query, { key = "name" }))
end

--- The candidates for a word, as |complete-items|. It waits for the daemon.
function M.items(word)
  return (vim.startswith(word, "/") and command_items or file_items)(word:sub(2))
end

local function at_cursor()
  local row, column = unpack(api.nvim_win_get_cursor(0))
  local word = M.word((row > 1 and "\n" or "") .. api.nvim_get_current_line():sub(1, column))
  return { buffer = api.nvim_get_current_buf(), row = row, column = column, word = word }
end

local function is_choosing()
  return vim.fn.complete_info({ "selected" }).selected >= 0
end

local fill_menu = task.single(function()
  local asked = latest
  local items = asked.word and M.items(asked.word)
  if items and asked == latest and vim.fn.mode() == "i" and not is_choosing() then
    if vim.deep_equal(asked.at, at_cursor()) then
      local is_complete = #items == 1 and items[1].word == asked.word
      vim.fn.complete(asked.at.column - #asked.word + 1, is_complete and {} or items)
    end
  end
end)

local function request()
  local at = at_cursor()
  latest = { at = at, word = at.word }
  fill_menu()
end

--- Neovim leaves the menu open when a mapping changes the text under it.
function M.close()
  latest = {}
  if vim.fn.pumvisible() == 1 then
    vim.fn.complete(vim.fn.col("."), {})
  end
end

--- The prompt's 'omnifunc'. As vim.lsp's does, it returns at once and opens the menu later.
function M.omnifunc()
  vim.schedule(request)
  return -3
end

--- Opens the menu as the user types.
function M.attach(buffer)
  vim.bo[buffer].omnifunc = "v:lua.require'agentls.chat.complete'.omnifunc"
  vim.bo[buffer].completeopt = "menuone,noselect"
  vim.b[buffer].completion = false -- blink.cmp's switch: two menus would cover each other
  local function on(events, callback)
    api.nvim_create_autocmd(events, { buffer = buffer, callback = callback })
  end
  on({ "TextChangedI", "TextChangedP" }, function()
    if not is_choosing() and not vim.deep_equal(latest.at, at_cursor()) then
      request()
    end
  end)
  on("CompleteDone", function()
    if vim.v.event.reason ~= "discard" then -- CTRL-Y or CTRL-E: the menu stays closed until the next key
      latest = { at = at_cursor() }
    end
  end)
  on("InsertLeave", function()
    latest = {}
  end)
end

return M
